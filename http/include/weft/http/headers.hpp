#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/detail/export.hpp>

namespace weft::http {

struct Field {
  std::string name;
  std::string value;
};

/// The fields of a request or a response, in order. Names match in any letter case.
///
/// No text can end a field or begin another: whatever adds one throws `std::invalid_argument` if
/// the name is not a token, or if the value has a control character other than a tab.
class WEFT_API Headers {
 public:
  Headers() noexcept = default;
  Headers(std::initializer_list<Field> fields);

  /// Keeps other fields of that name.
  void add(std::string_view name, std::string_view value);
  /// Replaces them.
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);

  /// The value of the first field of that name. It is valid until the headers change.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const noexcept;
  [[nodiscard]] std::size_t count(std::string_view name) const noexcept;
  /// Whether a field of that name, read as a list with commas, has the item in any letter case.
  [[nodiscard]] bool lists(std::string_view name, std::string_view item) const noexcept;

  [[nodiscard]] auto begin() const noexcept { return fields_.begin(); }
  [[nodiscard]] auto end() const noexcept { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

}  // namespace weft::http
