#pragma once

// The character rules of RFC 9110. None depends on the locale.

#include <algorithm>
#include <string_view>

namespace weft::detail {

constexpr char lowerCase(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

constexpr bool equalInAnyCase(std::string_view one, std::string_view other) noexcept {
  return std::ranges::equal(one, other, {}, lowerCase, lowerCase);
}

constexpr bool isToken(std::string_view text) noexcept {
  return !text.empty() && std::ranges::all_of(text, [](char each) {
    const char letter = lowerCase(each);
    return (letter >= 'a' && letter <= 'z') || (each >= '0' && each <= '9') || each == '-' ||
           std::string_view("!#$%&'*+.^_`|~").find(each) != std::string_view::npos;
  });
}

constexpr bool isFieldValue(std::string_view text) noexcept {
  return std::ranges::all_of(
      text, [](unsigned char each) { return each == '\t' || (each >= ' ' && each != 0x7f); });
}

/// Removes the text up to the first `separator`, and that too, from `rest`. Returns the text.
constexpr std::string_view takeUntil(char separator, std::string_view& rest) noexcept {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

}  // namespace weft::detail
