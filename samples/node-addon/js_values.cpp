#include "js_values.hpp"

#include <cmath>

namespace addon {
namespace {

constexpr std::int64_t maxSafeInteger = (std::int64_t{1} << 53) - 1;

// JavaScript has one type of number, and SQL divides and compares integers differently from reals.
query::Value fromNumber(double number) {
  if (std::isnan(number)) throw query::BadQuery("a parameter is NaN, which SQLite cannot hold");
  if (std::trunc(number) == number && std::abs(number) <= static_cast<double>(maxSafeInteger))
    return static_cast<std::int64_t>(number);
  return number;
}

std::int64_t fromBigInt(napi_env env, napi_value value) {
  std::int64_t integer = 0;
  if (!call<bool>(napi_get_value_bigint_int64, env, value, &integer))
    throw query::BadQuery("a BigInt parameter does not fit in 64 bits");
  return integer;
}

query::Blob fromBuffer(napi_env env, napi_value value) {
  void* data = nullptr;
  const auto size = call<std::size_t>(napi_get_buffer_info, env, value, &data);
  const auto* bytes = static_cast<const char*>(data);
  return {std::string(bytes, bytes + size)};
}

}  // namespace

void check(napi_env env, napi_status status) {
  if (status == napi_ok) return;
  const napi_extended_error_info* info = nullptr;
  napi_get_last_error_info(env, &info);
  throw NodeError(info && info->error_message ? info->error_message : "a call of Node-API failed");
}

napi_value property(napi_env env, napi_value object, const char* name) {
  return call(napi_get_named_property, env, object, name);
}

void setProperty(napi_env env, napi_value object, const char* name, napi_value value) {
  check(env, napi_set_named_property(env, object, name, value));
}

std::vector<napi_value> elementsOf(napi_env env, napi_value array) {
  std::vector<napi_value> elements(call<std::uint32_t>(napi_get_array_length, env, array));
  for (std::uint32_t index = 0; index < elements.size(); ++index) {
    elements[index] = call(napi_get_element, env, array, index);
  }
  return elements;
}

std::string toString(napi_env env, napi_value value) {
  std::string text(call<std::size_t>(napi_get_value_string_utf8, env, value, nullptr, 0U), '\0');
  call<std::size_t>(napi_get_value_string_utf8, env, value, text.data(), text.size() + 1);
  return text;
}

double toNumber(napi_env env, napi_value value) {
  return call<double>(napi_get_value_double, env, value);
}

query::Value toParameter(napi_env env, napi_value value) {
  switch (call<napi_valuetype>(napi_typeof, env, value)) {
    case napi_null:
      return nullptr;
    case napi_boolean:
      return std::int64_t{call<bool>(napi_get_value_bool, env, value)};
    case napi_number:
      return fromNumber(toNumber(env, value));
    case napi_bigint:
      return fromBigInt(env, value);
    case napi_string:
      return toString(env, value);
    default:
      if (call<bool>(napi_is_buffer, env, value)) return fromBuffer(env, value);
      throw query::BadQuery(
          "a parameter must be null, a boolean, a number, a BigInt, a string or a Buffer");
  }
}

napi_value toJs(napi_env env, std::nullptr_t) { return call(napi_get_null, env); }

napi_value toJs(napi_env env, std::int64_t value) {
  const bool safe = value >= -maxSafeInteger && value <= maxSafeInteger;
  return call(safe ? napi_create_int64 : napi_create_bigint_int64, env, value);
}

napi_value toJs(napi_env env, double value) { return call(napi_create_double, env, value); }

napi_value toJs(napi_env env, const std::string& text) {
  return call(napi_create_string_utf8, env, text.data(), text.size());
}

napi_value toJs(napi_env env, const query::Blob& blob) {
  return call(napi_create_buffer_copy, env, blob.bytes.size(), blob.bytes.data(), nullptr);
}

napi_value toJs(napi_env env, const query::Value& value) {
  return std::visit([env](const auto& held) { return toJs(env, held); }, value);
}

}  // namespace addon
