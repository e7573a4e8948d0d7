#include "connection.hpp"

#include <weft/asio_stream.hpp>
#include <weft/this_thread.hpp>
// These need what the first has included.
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

namespace web {
namespace {

using namespace std::chrono_literals;
using boost::beast::error_code;
using http::status;

constexpr std::size_t idleBuffer = 512;

class Connection {
 public:
  Connection(weft::Stream& client, const Handler& handler, const Limits& limits)
      : client_(client),
        handler_(handler),
        limits_(limits),
        buffer_(limits.headerBytes + idleBuffer) {}

  void serve() {
    while (awaitRequest()) {
      const weft::Uncancellable finishesTheRequest;
      if (!exchange()) return hangUp();
    }
  }

 private:
  bool awaitRequest() {
    // Some clients send a line ending after a body.
    for (const weft::Deadline idleEnd = limits_.idle;;) {
      const std::string_view bytes(static_cast<const char*>(buffer_.data().data()), buffer_.size());
      buffer_.consume(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
      if (buffer_.size() != 0) return true;
      if (idleEnd.passed() || !awaitBytes(idleEnd)) return false;
    }
  }

  bool awaitBytes(weft::Deadline idleEnd) {
    if (buffer_.capacity() > idleBuffer) buffer_.shrink_to_fit();
    auto read = [this](weft::Deadline deadline) {
      error_code quietOrGone;
      client_.setDeadline(deadline);
      buffer_.commit(client_.read_some(buffer_.prepare(idleBuffer), quietOrGone));
      return !quietOrGone;
    };
    try {
      return read(idleEnd);
    } catch (const weft::Cancelled&) {
      const weft::Uncancellable oneMayHaveJustCome;
      return read(0s);
    }
  }

  // Returns whether the connection goes on. Its frame is large, and an idle connection has none.
  [[gnu::noinline]] bool exchange() {
    http::request_parser<http::string_body> parser;
    if (std::optional<Response> refusal = readRequest(parser)) return send(*refusal, false);
    const Request& request = parser.get();
    Response response = callHandler(handler_, request);
    response.version(request.version());
    return send(response, request.keep_alive() && !weft::this_thread::cancelled(),
                request.method() == http::verb::head);
  }

  std::optional<Response> readRequest(http::request_parser<http::string_body>& parser) {
    parser.header_limit(limits_.headerBytes);
    parser.body_limit(limits_.bodyBytes);
    client_.setDeadline(limits_.transfer);
    error_code error;
    // Beast's own limit does not count the lines that it has already parsed.
    std::size_t headerBytes = 0;
    while (!error && !parser.is_header_done()) {
      headerBytes += http::read_some(client_, buffer_, parser, error);
    }
    if (headerBytes > limits_.headerBytes || error == http::error::buffer_overflow) {
      error = http::error::header_limit;
    }
    const Request& request = parser.get();
    if (!error && request.count(http::field::transfer_encoding) != 0 && !parser.chunked()) {
      error = http::error::bad_transfer_encoding;
    }
    if (!error && !parser.is_done() &&
        boost::beast::iequals(request[http::field::expect], "100-continue")) {
      Response goOn(status::continue_, 11);
      http::write(client_, goOn, error);
    }
    if (!error) http::read(client_, buffer_, parser, error);
    return error ? std::optional(refusalFor(error)) : std::nullopt;
  }

  [[nodiscard]] Response refusalFor(error_code error) const {
    if (error == http::error::header_limit) {
      return failure(status::request_header_fields_too_large,
                     "a header has at most " + std::to_string(limits_.headerBytes) + " bytes");
    }
    if (error == http::error::body_limit) {
      return failure(status::payload_too_large,
                     "a body has at most " + std::to_string(limits_.bodyBytes) + " bytes");
    }
    if (error == boost::asio::error::timed_out) {
      return failure(status::request_timeout, "the request took too long to arrive");
    }
    return failure(status::bad_request, "this is not an HTTP/1.1 request: " + error.message());
  }

  bool send(Response& response, bool keepAlive, bool headerOnly = false) {
    response.keep_alive(keepAlive);
    if (response.result() != status::no_content) response.prepare_payload();
    if (headerOnly) response.body().clear();
    client_.setDeadline(limits_.transfer);
    error_code error;
    http::write(client_, response, error);
    return keepAlive && !error;
  }

  // Closing with bytes unread would reset the connection, and the client could lose the response.
  void hangUp() {
    const weft::Deadline patience = 1s;
    std::error_code gone;
    client_.stream().shutdownWrite(patience, gone);
    std::vector<char> unwanted(4096);
    while (!patience.passed() && client_.stream().read(unwanted, patience, gone) != 0) {
    }
  }

  weft::AsioStream client_;
  const Handler& handler_;
  const Limits& limits_;
  boost::beast::flat_buffer buffer_;
};

}  // namespace

void serveConnection(weft::Stream& client, const Handler& handler, const Limits& limits) {
  Connection(client, handler, limits).serve();
}

}  // namespace web
