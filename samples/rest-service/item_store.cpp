#include "item_store.hpp"

#include <iostream>
#include <weft/with_timeout.hpp>

namespace rest {
namespace {

using std::to_string;

std::optional<Item> firstOf(std::vector<Item> items) {
  return items.empty() ? std::nullopt : std::optional(std::move(items.front()));
}

}  // namespace

ItemStore::ItemStore(const StoreOptions& options)
    : timeout_(options.timeout),
      connections_(
          {.size = options.connections, .maxWaiting = options.mostWaiting},
          [location = options.location, timeout = timeout_] {
            return isPostgresUrl(location) ? connectToPostgres(location, timeout)
                                           : openSqlite(location);
          },
          [](const auto& database) { return database->isSound(); }) {
  weft::withTimeout(timeout_, [this] { (*connections_.acquire())->createTable(); });
}

// The query has its own time, or under a long queue each would start with none. If the server does
// not even answer that it has given up, the socket calls inside libpq fail, and that discards the
// lease.
std::optional<std::vector<Row>> ItemStore::tryQuery(Statement statement,
                                                    const std::vector<std::string>& parameters) {
  const auto database = connections_.acquire(timeout_);
  try {
    return weft::withTimeout(timeout_ + std::chrono::seconds(1),
                             [&] { return (*database)->run(statement, parameters); });
  } catch (const TooSlow&) {
    return std::nullopt;
  }
}

std::vector<Item> ItemStore::query(Statement statement,
                                   const std::vector<std::string>& parameters) {
  std::vector<Row> rows;
  try {
    auto answer = tryQuery(statement, parameters);
    if (!answer) throw weft::TimedOut();
    rows = std::move(*answer);
  } catch (const weft::Rejected&) {
    throw Unavailable("too many requests are waiting for the database");
  } catch (const weft::TimedOut&) {
    throw Unavailable("the database took too long");
  } catch (const Unavailable& cause) {
    if (!down_.exchange(true))
      std::cerr << "the database is unavailable: " + std::string(cause.what()) + '\n';
    throw Unavailable("the database is unavailable");
  }
  if (down_ && down_.exchange(false)) std::cerr << "the database is back\n";

  std::vector<Item> items;
  items.reserve(rows.size());
  for (Row& row : rows)
    items.push_back({std::stoll(row[0]), std::move(row[1]), std::stoll(row[2])});
  return items;
}

Item ItemStore::create(const Item& item) {
  return query("INSERT INTO items (name, quantity) VALUES ($1, $2) RETURNING id, name, quantity",
               {item.name, to_string(item.quantity)})
      .at(0);
}

std::optional<Item> ItemStore::find(ItemId id) {
  return firstOf(query("SELECT id, name, quantity FROM items WHERE id = $1", {to_string(id)}));
}

std::vector<Item> ItemStore::pageAfter(ItemId id) {
  return query("SELECT id, name, quantity FROM items WHERE id > $1 ORDER BY id LIMIT $2",
               {to_string(id), to_string(pageSize)});
}

std::optional<Item> ItemStore::update(const Item& item) {
  return firstOf(
      query("UPDATE items SET name = $1, quantity = $2 WHERE id = $3 RETURNING id, name, quantity",
            {item.name, to_string(item.quantity), to_string(item.id)}));
}

bool ItemStore::remove(ItemId id) {
  return !query("DELETE FROM items WHERE id = $1 RETURNING id, name, quantity", {to_string(id)})
              .empty();
}

}  // namespace rest
