#include "tenants.hpp"

#include <weft/configure.hpp>
#include <weft/this_thread.hpp>

#include "query-server/sqlite_memory.hpp"

namespace addon {
namespace {

constexpr std::size_t maxRunningInProcess = 32;
constexpr std::size_t maxQueuedInProcess = 1000;
constexpr std::size_t maxSqliteBytes = std::size_t{256} << 20;

// Each value counts as more than its bytes, so the limit also bounds the event loop's work on it.
std::size_t costOf(const query::Value& value) {
  constexpr std::size_t overhead = 64;
  if (const auto* text = std::get_if<std::string>(&value)) return overhead + text->size();
  if (const auto* blob = std::get_if<query::Blob>(&value)) return overhead + blob->bytes.size();
  return overhead;
}

class TableSink final : public query::RowSink {
 public:
  TableSink(Table& table, std::size_t maxBytes) : table_(table), bytesLeft_(maxBytes) {}

  void setColumns(std::vector<std::string> names) override { table_.columns = std::move(names); }

  bool add(const query::Row& row) override {
    std::vector<query::Value> values;
    values.reserve(table_.columns.size());
    for (int column = 0; column < row.size(); ++column) {
      const std::size_t cost = costOf(values.emplace_back(row[column]));
      if (cost > bytesLeft_) return false;
      bytesLeft_ -= cost;
    }
    table_.rows.push_back(std::move(values));
    return true;
  }

 private:
  Table& table_;
  std::size_t bytesLeft_;
};

query::Catalogue catalogueFor(const Options& options) {
  if (options.demos == 0 && !is_directory(options.folder))
    throw std::runtime_error(options.folder.string() + " is not a folder");
  return query::readCatalogue(options.folder, options.demos);
}

}  // namespace

void Tenants::configureProcess() {
  [[maybe_unused]] static const bool configured = [] {
    weft::configure({.stackSize = query::ReadOnlyDatabase::stackSize,
                     .maxRunning = maxRunningInProcess,
                     .maxQueued = maxQueuedInProcess});
    query::limitSqliteMemory(maxSqliteBytes);
    return true;
  }();
}

Tenants::Tenants(const Options& options)
    : maxResultBytes_(options.maxResultBytes),
      catalogue_(catalogueFor(options)),
      connections_(maxRunningInProcess) {
  for (const auto& [name, weight] : options.weights) {
    if (!catalogue_.contains(name))
      throw std::runtime_error("weights: there is no database " + name);
  }
  for (const auto& [name, file] : catalogue_) {
    weft::ExecutorOptions own = options.limits;
    own.name = name;
    own.weight = options.weights.contains(name) ? options.weights.at(name) : 1;
    tenants_.emplace(name, Tenant{std::make_shared<weft::Semaphore>(own.maxRunning.value()),
                                  weft::newVirtualThreadPool(own)});
  }
}

weft::Executor& Tenants::executorOf(const std::string& name) {
  const auto found = tenants_.find(name);
  if (found == tenants_.end()) throw query::BadQuery("there is no database " + name);
  return found->second.executor;
}

Table Tenants::run(const std::string& name, const std::string& sql,
                   std::span<const query::Value> parameters) {
  const auto& permits = tenants_.at(name).tablePermits;
  permits->acquire();
  Table table;
  table.permit.reset(permits.get(), [permits](void* /*same*/) { permits->release(); });
  TableSink sink(table, maxResultBytes_);
  // A plugin's threads are not preempted. SQLite's progress handler is where a query gives way.
  auto keepGoing = [&table] {
    try {
      weft::this_thread::checkpoint();
    } catch (const weft::Cancelled& cancelled) {
      table.interruptedBy = cancelled.reason();
    }
    return !table.interruptedBy;
  };
  connections_.use(catalogue_.at(name), [&](query::ReadOnlyDatabase& database) {
    table.tooLarge = database.scan(sql, parameters, sink, keepGoing) == query::Rows::End::tooLarge;
  });
  return table;
}

void Tenants::cancel() {
  for (auto& [name, tenant] : tenants_) tenant.executor.shutdownNow();
}

}  // namespace addon
