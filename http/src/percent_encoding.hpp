#pragma once

#include <string>
#include <string_view>

namespace weft::detail {

/// In a query a `+` stands for a space.
enum class UrlPart : bool { path, query };

/// Throws `http::Refusal`.
std::string percentDecoded(std::string_view text, UrlPart part);

}  // namespace weft::detail
