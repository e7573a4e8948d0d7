#include "http_probe.hpp"

#include <weft/asio_stream.hpp>
// These need what that has included.
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

namespace health {

namespace http = boost::beast::http;

std::optional<std::string> probeHttp(weft::Stream& server, const Target& target,
                                     weft::Deadline deadline) {
  constexpr std::uint32_t longestHeader = 64 << 10;
  weft::AsioStream stream(server);
  stream.setDeadline(deadline);
  http::request<http::empty_body> request(http::verb::get, target.path, 11);
  request.set(http::field::host, target.authority);
  request.set(http::field::user_agent, "weft-health-check");
  request.keep_alive(false);
  boost::beast::error_code error;
  http::write(stream, request, error);

  // An answer of 1xx is followed by the real one.
  for (boost::beast::flat_buffer buffer(longestHeader); !error && !deadline.passed();) {
    http::response_parser<http::empty_body> parser;
    parser.header_limit(longestHeader);
    parser.skip(true);
    http::read_header(stream, buffer, parser, error);
    const unsigned status = error ? 0 : parser.get().result_int();
    if (status >= 400) return "HTTP " + std::to_string(status);
    if (status >= 200) return std::nullopt;
  }
  if (!error) return std::make_error_code(std::errc::timed_out).message();
  return stream.lastError() ? stream.lastError().message() : "No HTTP answer: " + error.message();
}

}  // namespace health
