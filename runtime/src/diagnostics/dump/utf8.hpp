#pragma once

#include <locale>
#include <string_view>

namespace weft::detail {

/// The bytes in the first character, or zero if that is not UTF-8.
inline std::size_t firstCharacterLength(std::string_view text) {
  const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  return static_cast<std::size_t>(utf8.length(state, bytes, bytes + text.size(), 1));
}

}  // namespace weft::detail
