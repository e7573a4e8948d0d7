#include "handlers.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

namespace rest {
namespace {

using Json = nlohmann::ordered_json;
using weft::http::Refusal;
using weft::http::Request;
using weft::http::Response;
using weft::http::Status;

constexpr std::size_t longestName = 1000;

Response answer(Status status, const Json& body) {
  return weft::http::json(body.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n', status);
}

Json toJson(const Item& item) {
  return {{"id", item.id}, {"name", item.name}, {"quantity", item.quantity}};
}

Refusal noSuchItem() { return {Status::notFound, "there is no such item"}; }

Response found(const std::optional<Item>& item) {
  if (!item) throw noSuchItem();
  return answer(Status::ok, toJson(*item));
}

// An item is flat, so anything nested is refused before it costs memory.
nlohmann::json parseFlatObject(const std::string& body) try {
  auto refuseNesting = [](int depth, nlohmann::json::parse_event_t event, const nlohmann::json&) {
    const bool opens = event == nlohmann::json::parse_event_t::object_start ||
                       event == nlohmann::json::parse_event_t::array_start;
    if (opens && depth > 0)
      throw Refusal{Status::unprocessableContent, "an item has no nested values"};
    return true;
  };
  return nlohmann::json::parse(body, refuseNesting);
} catch (const Json::exception& error) {
  const std::string_view what = error.what();
  throw Refusal{Status::badRequest,
                "the body is not JSON: " + std::string(what.substr(what.find("] ") + 2, 200))};
}

// `id` is the one in the path, if there is one.
Item parseItem(const std::string& body, std::optional<ItemId> id) {
  auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Refusal{Status::unprocessableContent, rule};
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

ItemId idInPath(const Request& request) {
  const auto id = parseId(request.param("id"));
  if (!id) throw noSuchItem();
  return *id;
}

Response list(ItemStore& store, Request& request) {
  const std::string_view query = request.queryString();
  constexpr std::string_view after = "after=";
  const auto id = query.empty()              ? 0
                  : query.starts_with(after) ? parseId(query.substr(after.size()))
                                             : std::nullopt;
  if (!id) throw Refusal{Status::badRequest, "the only parameter is after=ID"};
  const std::vector<Item> page = store.pageAfter(*id);
  Json body{{"items", Json::array()}, {"next", nullptr}};
  for (const Item& item : page) body["items"].push_back(toJson(item));
  if (page.size() == ItemStore::pageSize)
    body["next"] = "/items?after=" + std::to_string(page.back().id);
  return answer(Status::ok, body);
}

Response create(ItemStore& store, Request& request) {
  const Item item = store.create(parseItem(request.body(), std::nullopt));
  Response response = answer(Status::created, toJson(item));
  response.headers.add("Location", "/items/" + std::to_string(item.id));
  return response;
}

Response show(ItemStore& store, Request& request) { return found(store.find(idInPath(request))); }

Response update(ItemStore& store, Request& request) {
  return found(store.update(parseItem(request.body(), idInPath(request))));
}

Response erase(ItemStore& store, Request& request) {
  if (!store.remove(idInPath(request))) throw noSuchItem();
  return {Status::noContent};
}

}  // namespace

weft::http::Router routesFor(ItemStore& store) {
  auto onStore = [&store](Response (*handle)(ItemStore&, Request&)) {
    return [&store, handle](Request& request) {
      try {
        return handle(store, request);
      } catch (const Unavailable& error) {
        return weft::http::unavailable(error.what(), std::chrono::seconds(1));
      }
    };
  };
  weft::http::Router routes;
  for (const char* path : {"/items", "/items/"}) {
    routes.get(path, onStore(list)).post(path, onStore(create));
  }
  routes.get("/items/{id}", onStore(show));
  routes.put("/items/{id}", onStore(update));
  routes.del("/items/{id}", onStore(erase));
  return routes;
}

}  // namespace rest
