#include "percent_encoding.hpp"

#include <charconv>
#include <weft/http/response.hpp>

namespace weft::detail {

std::string percentDecoded(std::string_view text, UrlPart part) {
  std::string plain;
  while (!text.empty()) {
    auto byte = static_cast<unsigned char>(text[0]);
    std::size_t length = 1;
    if (byte == '%') {
      length = 3;
      if (text.size() < length ||
          std::from_chars(&text[1], text.data() + length, byte, 16).ptr != text.data() + length) {
        throw http::Refusal(http::Status::badRequest,
                            "a % in a URL needs two hex digits; write %25 for the sign itself");
      }
    } else if (byte == '+' && part == UrlPart::query) {
      byte = ' ';
    }
    plain += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  return plain;
}

}  // namespace weft::detail
