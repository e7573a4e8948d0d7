#include "request_reader.hpp"

// First: Boost 1.74 uses std::exchange without its header.
// clang-format off
#include <utility>
// clang-format on

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/status.hpp>

#include "syntax.hpp"

namespace weft::detail {
namespace {

namespace beast = boost::beast;

std::string_view standardView(beast::string_view text) noexcept {
  return {text.data(), text.size()};
}

// A server must also take `http://host/path` (RFC 9112, section 3.2.2).
std::string originForm(std::string_view target) {
  const std::size_t schemeEnd = target.starts_with('/') ? target.npos : target.find("://");
  if (schemeEnd == target.npos) return std::string(target);
  target.remove_prefix(std::min(target.find_first_of("/?", schemeEnd + 3), target.size()));
  return std::string(target.starts_with('/') ? "" : "/").append(target);
}

// Searches from `start` to the end of the header. The text begins where a line does.
bool hasBareLineFeed(std::string_view text, std::size_t start) noexcept {
  for (std::size_t at = text.find('\n', start); at != text.npos; at = text.find('\n', at + 1)) {
    const std::string_view before = text.substr(0, at);
    if (!before.ends_with('\r')) return true;
    if (before == "\r" || before.ends_with("\n\r")) break;
  }
  return false;
}

}  // namespace

// Newer versions of Beast report a trailer here. Older ones lack this function, and report a field.
class TrailerIgnoringParser : public beast::http::basic_parser<true> {
  virtual void on_trailer_field_impl(beast::http::field, beast::string_view, beast::string_view,
                                     beast::error_code&) {}
};

// Beast's parser without its message types, which cost most of its time to compile and to run.
class RequestReader::Parser final : public TrailerIgnoringParser {
 public:
  explicit Parser(RequestReader& reader) : reader_(reader) {
    // The reader keeps the limits. Beast's for a header does not count the lines already parsed,
    // and that for a body is needed before the route is known.
    header_limit(UINT32_MAX);
    body_limit(UINT64_MAX);
  }

  /// Consumes what it can of the first `maxSize` bytes, and returns how many that was.
  std::size_t parse(InputBuffer& input, std::size_t maxSize, beast::error_code& error) {
    const std::string_view bytes = input.bytes().substr(0, maxSize);
    const std::size_t taken = put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    if (error == beast::http::error::need_more) error = {};
    input.consume(taken);
    return taken;
  }

  std::string_view piece;    // What the last `parse` found of the body.
  std::size_t maxPiece = 0;  // How much of it to take.

 private:
  using Error = beast::error_code;
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    reader_.request_.method_ = standardView(method);
    reader_.request_.target_ = originForm(standardView(target));
    reader_.isHttp10_ = version == 10;
  }

  void on_field_impl(beast::http::field, Text name, Text value, Error& error) override {
    if (is_header_done()) return;  // A trailer must not pass for a header.
    try {
      reader_.request_.headers_.add(standardView(name), standardView(value));
    } catch (const std::invalid_argument&) {
      error = beast::http::error::bad_field;
    }
  }

  std::size_t on_body_impl(Text body, Error&) override {
    piece = standardView(body).substr(0, maxPiece);
    return piece.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Error& error) override {
    return on_body_impl(body, error);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Error&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  RequestReader& reader_;
};

RequestReader::RequestReader(Stream& stream, InputBuffer& input, const Endpoint& peer,
                             const http::Limits& limits)
    : stream_(stream),
      input_(input),
      limits_(limits),
      deadline_(limits.transferTimeout),
      parser_(std::make_unique<Parser>(*this)) {
  request_.peer_ = peer;
  request_.hasOwnThread_ = true;
}

RequestReader::~RequestReader() = default;

bool RequestReader::isComplete() const noexcept { return !refusal_ && parser_->is_done(); }

void RequestReader::readHeader() {
  for (std::size_t room = limits_.maxHeader, searched = 0;;) {
    beast::error_code error;
    const std::size_t taken = parser_->parse(input_, room, error);
    if (!error && parser_->is_header_done()) return checkHeader();
    room -= taken;
    // The parser would blame something else for this, or wait for the header's end.
    if (hasBareLineFeed(input_.bytes(), searched - std::min(searched, taken))) {
      refuseAsMalformed("a line ends with LF alone, and not with CR LF");
    }
    if (error) refuseAsMalformed(error.message());
    searched = input_.bytes().size();
    if (searched >= room) refuseHeaderSize();
    receiveMore();
  }
}

// Whatever a proxy in front might read otherwise is refused (RFC 9112, sections 3.2 and 6.1).
void RequestReader::checkHeader() {
  const http::Headers& headers = request_.headers_;
  if (const auto coding = headers.find("Transfer-Encoding")) {
    if (isHttp10_ || !equalInAnyCase(*coding, "chunked") || !parser_->chunked()) {
      refuseAsMalformed("the only Transfer-Encoding is chunked");
    }
  }
  const std::size_t hosts = headers.count("Host");
  if (hosts > 1) refuseAsMalformed("it has more than one Host field");
  if (hosts == 0 && !isHttp10_) refuseAsMalformed("it has no Host field");
  wantsKeepAlive_ = parser_->keep_alive();
  if (parser_->is_done()) return;
  request_.reader_ = this;
  awaitsInvitation_ = !isHttp10_ && headers.lists("Expect", "100-continue");
}

void RequestReader::limitBody(std::uint64_t maxSize, bool streamed) {
  maxBody_ = maxSize;
  streamed_ = streamed;
  checkBodySize(parser_->content_length().value_or(0));
}

void RequestReader::inviteBody() {
  std::error_code theNextReadTells;
  if (std::exchange(awaitsInvitation_, false)) {
    stream_.writeAll("HTTP/1.1 100 Continue\r\n\r\n", limits_.transferTimeout, theNextReadTells);
  }
}

std::string_view RequestReader::readBody(std::size_t maxSize) {
  if (refusal_) throw http::Refusal(*refusal_);
  inviteBody();
  if (streamed_) deadline_ = limits_.transferTimeout;
  parser_->piece = {};
  parser_->maxPiece = maxSize;
  while (parser_->piece.empty() && !parser_->is_done()) {
    beast::error_code error;
    const bool advanced = !input_.bytes().empty() && parser_->parse(input_, SIZE_MAX, error) != 0;
    if (error) refuseAsMalformed(error.message());
    if (advanced) continue;
    // The parser takes a chunk's first line, and the trailers, only when it has them whole.
    if (input_.bytes().size() >= limits_.maxHeader) refuseHeaderSize();
    receiveMore();
  }
  bodySize_ += parser_->piece.size();
  checkBodySize(bodySize_);
  return parser_->piece;
}

void RequestReader::receiveMore() {
  std::error_code error = std::make_error_code(std::errc::timed_out);
  if (!deadline_.passed() && input_.fill(deadline_, error)) return;
  if (error == std::errc::timed_out) {
    refuse(http::Status::requestTimeout, "the request took too long to arrive");
  }
  refuseAsMalformed(error ? error.message() : "it ended too soon");
}

void RequestReader::checkBodySize(std::uint64_t size) {
  if (size <= maxBody_) return;
  refuse(http::Status::contentTooLarge,
         "a body has at most " + std::to_string(maxBody_) + " bytes");
}

void RequestReader::refuse(http::Status status, const std::string& message) {
  awaitsInvitation_ = false;
  refusal_.emplace(status, message);
  throw http::Refusal(*refusal_);
}

void RequestReader::refuseAsMalformed(const std::string& reason) {
  refuse(http::Status::badRequest, "this is not an HTTP/1.1 request: " + reason);
}

void RequestReader::refuseHeaderSize() {
  refuse(http::Status::headerFieldsTooLarge,
         "a header has at most " + std::to_string(limits_.maxHeader) + " bytes");
}

std::string_view reasonPhrase(http::Status status) noexcept {
  const auto known = beast::http::int_to_status(static_cast<unsigned>(status));
  if (known == beast::http::status::unknown) return {};
  return standardView(beast::http::obsolete_reason(known));
}

}  // namespace weft::detail
