#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::detail {

/// What lies between and after the slashes of a path, so that `/` has one empty segment. A target
/// that is no path, such as `*`, has none. Throws `http::Refusal` for a bad `%`.
std::vector<std::string> decodedSegments(std::string_view path);

/// A route's pattern, as `http::Router` describes it.
class PathPattern {
 public:
  /// Throws `std::invalid_argument`.
  explicit PathPattern(std::string_view text);

  [[nodiscard]] const std::string& text() const noexcept { return text_; }
  [[nodiscard]] bool matches(const std::vector<std::string>& segments) const noexcept;
  /// The names and their values. The pattern must match.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> parametersOf(
      const std::vector<std::string>& segments) const;

  /// The one that is less wins where both match.
  [[nodiscard]] std::strong_ordering compareSpecificity(const PathPattern& other) const noexcept;
  [[nodiscard]] bool matchesSameAs(const PathPattern& other) const noexcept;

 private:
  enum class Kind : std::uint8_t { literal, oneSegment, rest };  // The most specific first.

  struct Part {
    Kind kind;
    std::string text;  // A parameter's name.
  };

  void addPart(std::string_view segment);

  std::string text_;
  std::vector<Part> parts_;
};

}  // namespace weft::detail
