#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace weft::detail {

using Json = nlohmann::ordered_json;

inline std::string jsonText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// `object` with one more member: an array of what `convert` makes of each item. Those become text
/// one at a time, since a million as a tree would take a gigabyte.
template <class Items, class Convert>
std::string jsonWithArray(Json object, const char* name, const Items& items, Convert convert) {
  object[name] = Json::array();
  std::string text = jsonText(object);
  text.resize(text.size() - 2);
  for (const auto& item : items) (text += convert(item)) += ",\n";
  if (!items.empty()) text.resize(text.size() - 2);
  return std::move(text) + "]}";
}

}  // namespace weft::detail
