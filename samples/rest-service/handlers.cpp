#include "handlers.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

namespace rest {
namespace {

using Json = nlohmann::ordered_json;
namespace http = web::http;
using http::status;
using http::verb;
using web::notAllowed;
using web::Refusal;
using web::Request;
using web::Response;

constexpr std::size_t longestName = 1000;

Response answer(status code, const Json& body) {
  return web::answer(code, body.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

Json toJson(const Item& item) {
  return {{"id", item.id}, {"name", item.name}, {"quantity", item.quantity}};
}

Refusal noSuchItem() { return {status::not_found, "there is no such item"}; }

Response found(const std::optional<Item>& item) {
  if (!item) throw noSuchItem();
  return answer(status::ok, toJson(*item));
}

// An item is flat, so anything nested is refused before it costs memory.
nlohmann::json parseFlatObject(const std::string& body) try {
  auto refuseNesting = [](int depth, nlohmann::json::parse_event_t event, const nlohmann::json&) {
    const bool opens = event == nlohmann::json::parse_event_t::object_start ||
                       event == nlohmann::json::parse_event_t::array_start;
    if (opens && depth > 0)
      throw Refusal{status::unprocessable_entity, "an item has no nested values"};
    return true;
  };
  return nlohmann::json::parse(body, refuseNesting);
} catch (const Json::exception& error) {
  const std::string_view what = error.what();
  throw Refusal{status::bad_request,
                "the body is not JSON: " + std::string(what.substr(what.find("] ") + 2, 200))};
}

// `id` is the one in the path, if there is one.
Item parseItem(const std::string& body, std::optional<ItemId> id) {
  auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Refusal{status::unprocessable_entity, rule};
  };
  auto object = parseFlatObject(body);
  require(object.is_object(),
          R"(the body must be an object such as {"name": "bolt", "quantity": 3})");
  for (const auto& [key, value] : object.items()) {
    require(key == "name" || key == "quantity" || key == "id",
            "an item has no field \"" + key.substr(0, 100) + '"');
    require(key != "id" || (id && value == *id),
            "\"id\" is chosen by the service, and cannot be changed");
  }
  const auto& name = object["name"];
  const auto& quantity = object["quantity"];
  Item item{id.value_or(0), name.is_string() ? name.get<std::string>() : ""};
  require(
      !item.name.empty() && item.name.size() <= longestName &&
          item.name.find('\0') == std::string::npos,
      "\"name\" must be a string of 1 to " + std::to_string(longestName) + " bytes, with no NUL");
  require(quantity.is_number_unsigned() && quantity.get<std::uint64_t>() <= INT64_MAX,
          "\"quantity\" must be a whole number from 0 to " + std::to_string(INT64_MAX));
  item.quantity = quantity.get<std::int64_t>();
  return item;
}

std::optional<ItemId> parseId(std::string_view text) {
  ItemId id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  return error == std::errc() && end == text.end() ? std::optional(id) : std::nullopt;
}

Response list(ItemStore& store, std::string_view query) {
  constexpr std::string_view after = "after=";
  const auto id = query.empty()              ? 0
                  : query.starts_with(after) ? parseId(query.substr(after.size()))
                                             : std::nullopt;
  if (!id) throw Refusal{status::bad_request, "the only parameter is after=ID"};
  const std::vector<Item> page = store.pageAfter(*id);
  Json body{{"items", Json::array()}, {"next", nullptr}};
  for (const Item& item : page) body["items"].push_back(toJson(item));
  if (page.size() == ItemStore::pageSize)
    body["next"] = "/items?after=" + std::to_string(page.back().id);
  return answer(status::ok, body);
}

Response create(ItemStore& store, const Request& request) {
  const Item item = store.create(parseItem(request.body(), std::nullopt));
  Response response = answer(status::created, toJson(item));
  response.set(http::field::location, "/items/" + std::to_string(item.id));
  return response;
}

Response route(ItemStore& store, const Request& request) {
  const std::string_view target(request.target().data(), request.target().size());
  const std::string_view path = target.substr(0, target.find('?'));
  const verb method = request.method() == verb::head ? verb::get : request.method();
  if (path == "/items" || path == "/items/") {
    if (method == verb::get)
      return list(store, target.substr(std::min(path.size() + 1, target.size())));
    return method == verb::post ? create(store, request) : notAllowed("GET, HEAD, POST");
  }

  constexpr std::string_view prefix = "/items/";
  const auto id = path.starts_with(prefix) ? parseId(path.substr(prefix.size())) : std::nullopt;
  if (!id) throw Refusal{status::not_found, "the paths are /items and /items/ID"};
  switch (method) {
    case verb::get:
      return found(store.find(*id));
    case verb::put:
      return found(store.update(parseItem(request.body(), id)));
    case verb::delete_:
      if (!store.remove(*id)) throw noSuchItem();
      return {status::no_content, 11};
    default:
      return notAllowed("GET, HEAD, PUT, DELETE");
  }
}

}  // namespace

Response handle(ItemStore& store, const Request& request) try {
  return route(store, request);
} catch (const Unavailable& error) {
  return web::unavailable(error.what(), std::chrono::seconds(1));
}

}  // namespace rest
