#pragma once

#include <node_api.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "query-server/read_only_database.hpp"

namespace addon {

/// A call of Node-API has failed. All functions here throw it.
class NodeError : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

void check(napi_env env, napi_status status);

/// Calls a function of Node-API whose last parameter is its result.
template <class Result = napi_value, class Function, class... Arguments>
Result call(Function function, napi_env env, Arguments... arguments) {
  Result result{};
  check(env, function(env, arguments..., &result));
  return result;
}

napi_value property(napi_env env, napi_value object, const char* name);
void setProperty(napi_env env, napi_value object, const char* name, napi_value value);
std::vector<napi_value> elementsOf(napi_env env, napi_value array);

std::string toString(napi_env env, napi_value value);
double toNumber(napi_env env, napi_value value);
/// Throws `query::BadQuery` for a value that SQLite has no type for.
query::Value toParameter(napi_env env, napi_value value);

napi_value toJs(napi_env env, std::nullptr_t);
/// A BigInt if a number could not hold it exactly.
napi_value toJs(napi_env env, std::int64_t value);
napi_value toJs(napi_env env, double value);
napi_value toJs(napi_env env, const std::string& text);
napi_value toJs(napi_env env, const query::Blob& blob);
napi_value toJs(napi_env env, const query::Value& value);

template <class T>
napi_value toJs(napi_env env, const std::vector<T>& items) {
  napi_value array = call(napi_create_array_with_length, env, items.size());
  for (std::uint32_t index = 0; index < items.size(); ++index) {
    check(env, napi_set_element(env, array, index, toJs(env, items[index])));
  }
  return array;
}

}  // namespace addon
