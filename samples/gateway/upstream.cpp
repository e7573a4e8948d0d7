#include "upstream.hpp"

#include <array>
#include <utility>
#include <weft/tcp_stream.hpp>
// Boost 1.74 needs <utility> before these.
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace gateway {
namespace {

namespace beast = boost::beast;

constexpr std::uint32_t maxResponseHeader = 64 << 10;
constexpr std::size_t readSize = 16 << 10;

[[noreturn]] void failAsBadResponse(const std::string& flaw) {
  throw std::system_error(std::make_error_code(std::errc::bad_message), flaw);
}

void throwIfBad(const beast::error_code& error) {
  if (error) failAsBadResponse(error.message());
}

}  // namespace

struct Upstream::State {
  explicit State(weft::TcpStream connected) : socket(std::move(connected)) {}

  // Parks until the parser can go on. Returns how many bytes it has taken.
  std::size_t parseSome(weft::Deadline deadline) {
    for (;;) {
      beast::error_code error = beast::http::error::need_more;
      const std::size_t taken = buffer.size() != 0 ? parser->put(buffer.cdata(), error) : 0;
      buffer.consume(taken);
      if (error != beast::http::error::need_more && error != beast::http::error::need_buffer) {
        throwIfBad(error);
      }
      if (taken != 0 || !receive(deadline)) return taken;
    }
  }

  // Returns false if the end of the stream has ended the response.
  bool receive(weft::Deadline deadline) {
    if (deadline.passed()) throw std::system_error(std::make_error_code(std::errc::timed_out));
    if (buffer.size() >= maxResponseHeader) failAsBadResponse("a line is too long");
    const std::size_t count =
        socket.read({static_cast<char*>(buffer.prepare(readSize).data()), readSize}, deadline);
    buffer.commit(count);
    if (count != 0) return true;
    if (!parser->got_some()) failAsBadResponse("it closed the connection without an answer");
    beast::error_code error;
    parser->put_eof(error);
    throwIfBad(error);
    return false;
  }

  weft::TcpStream socket;
  beast::flat_buffer buffer;
  std::optional<beast::http::response_parser<beast::http::buffer_body>> parser;
  bool awaitsResponse = false;
};

Upstream::Upstream(const std::string& address, weft::Deadline deadline)
    : state_(std::make_unique<State>(weft::TcpStream::connect(address, deadline))) {}

Upstream::~Upstream() = default;

void Upstream::send(std::string_view header, std::string_view body, weft::Deadline deadline) {
  state_->awaitsResponse = true;
  const std::array parts{header, body};
  state_->socket.writeParts(std::span(parts).first(body.empty() ? 1 : 2), deadline);
}

ResponseHeader Upstream::readHeader(bool forHead, weft::Deadline deadline) {
  auto& parser = state_->parser;
  std::size_t size = 0;
  do {
    parser.emplace();
    parser->header_limit(maxResponseHeader);
    parser->body_limit(UINT64_MAX);
    parser->skip(forHead);
    while (!parser->is_header_done()) {
      size += state_->parseSome(deadline);
      if (size > maxResponseHeader) failAsBadResponse("the header is too large");
    }
  } while (parser->get().result_int() / 100 == 1);

  const unsigned status = parser->get().result_int();
  if (status < 200 || status > 599) failAsBadResponse("status " + std::to_string(status));
  ResponseHeader header{static_cast<weft::http::Status>(status)};
  if (const auto length = parser->content_length()) header.contentLength = *length;
  try {
    for (const auto& field : parser->get()) {
      header.headers.add({field.name_string().data(), field.name_string().size()},
                         {field.value().data(), field.value().size()});
    }
  } catch (const std::invalid_argument& flaw) {
    failAsBadResponse(flaw.what());
  }
  state_->awaitsResponse = false;
  return header;
}

std::size_t Upstream::readBody(weft::ReadBuffer buffer, weft::Deadline deadline) {
  auto& room = state_->parser->get().body();
  room.data = buffer.data();
  room.size = buffer.size();
  while (room.size == buffer.size() && !isAtEnd()) state_->parseSome(deadline);
  return buffer.size() - room.size;
}

bool Upstream::isAtEnd() const noexcept {
  return !state_->awaitsResponse && (!state_->parser || state_->parser->is_done());
}

bool Upstream::isReusable() const noexcept {
  return isAtEnd() && (!state_->parser || state_->parser->keep_alive()) &&
         state_->buffer.size() == 0 && state_->socket.isReusable();
}

}  // namespace gateway
