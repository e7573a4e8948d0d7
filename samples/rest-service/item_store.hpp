#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <weft/resource_pool.hpp>

#include "database.hpp"

namespace rest {

using ItemId = std::int64_t;

struct Item {
  ItemId id = 0;
  std::string name;
  std::int64_t quantity = 0;
};

struct StoreOptions {
  std::string location;  ///< A PostgreSQL URL, or the path of an SQLite file.
  std::size_t connections;
  std::size_t mostWaiting;
  std::chrono::nanoseconds timeout;  ///< For the wait for a connection, and again for the query.
};

/// The items, behind a pool of connections. Any threads may call it, and each call throws
/// `Unavailable` if the queue is full, the time is up or the database is down.
class ItemStore {
 public:
  static constexpr std::size_t pageSize = 100;

  /// Makes the table if there is none.
  explicit ItemStore(const StoreOptions& options);

  Item create(const Item& item);
  std::optional<Item> find(ItemId id);
  std::vector<Item> pageAfter(ItemId id);
  std::optional<Item> update(const Item& item);
  bool remove(ItemId id);

 private:
  std::optional<std::vector<Row>> tryQuery(Statement statement,
                                           const std::vector<std::string>& parameters);
  std::vector<Item> query(Statement statement, const std::vector<std::string>& parameters);

  std::chrono::nanoseconds timeout_;
  weft::ResourcePool<std::unique_ptr<Database>> connections_;
  std::atomic<bool> down_{false};  // So that the log has a line for each change, not each request.
};

}  // namespace rest
