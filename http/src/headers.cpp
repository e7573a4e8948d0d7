#include <algorithm>
#include <stdexcept>
#include <weft/http/headers.hpp>

#include "syntax.hpp"

namespace weft::http {
namespace {

// The messages leave out the text at fault, which would do to a log what it may not do to a header.
Field checkedField(std::string_view name, std::string_view value) {
  if (!detail::isToken(name)) {
    throw std::invalid_argument(
        "weft: the name of an HTTP field is one or more letters, digits and !#$%&'*+-.^_`|~");
  }
  if (!detail::isFieldValue(value)) {
    throw std::invalid_argument("weft: the value of the HTTP field " + std::string(name) +
                                " has a line break or another control character");
  }
  return {std::string(name), std::string(value)};
}

auto isNamed(std::string_view name) noexcept {
  return [name](const Field& field) { return detail::equalInAnyCase(field.name, name); };
}

std::string_view withoutBlanks(std::string_view text) noexcept {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace

Headers::Headers(std::initializer_list<Field> fields) {
  for (const Field& field : fields) add(field.name, field.value);
}

void Headers::add(std::string_view name, std::string_view value) {
  constexpr std::size_t usualCount = 4;
  if (fields_.empty()) fields_.reserve(usualCount);
  fields_.push_back(checkedField(name, value));
}

void Headers::set(std::string_view name, std::string_view value) {
  Field field = checkedField(name, value);  // The arguments may refer to a field that goes.
  std::erase_if(fields_, isNamed(field.name));
  fields_.push_back(std::move(field));
}

void Headers::remove(std::string_view name) {
  const std::string own(name);  // Likewise.
  std::erase_if(fields_, isNamed(own));
}

std::optional<std::string_view> Headers::find(std::string_view name) const noexcept {
  const auto found = std::ranges::find_if(fields_, isNamed(name));
  if (found == fields_.end()) return std::nullopt;
  return found->value;
}

std::size_t Headers::count(std::string_view name) const noexcept {
  return static_cast<std::size_t>(std::ranges::count_if(fields_, isNamed(name)));
}

bool Headers::lists(std::string_view name, std::string_view item) const noexcept {
  for (const Field& field : fields_) {
    if (!isNamed(name)(field)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      if (detail::equalInAnyCase(withoutBlanks(detail::takeUntil(',', rest)), item)) return true;
    }
  }
  return false;
}

}  // namespace weft::http
