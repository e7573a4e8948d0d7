// Each database is a tenant. It owns no thread and no connection until it has a query to run.

#include <algorithm>
#include <iostream>
#include <weft/http/server.hpp>
#include <weft/weft.hpp>

#include "connection_budget.hpp"
#include "options.hpp"
#include "routes.hpp"
#include "sqlite_memory.hpp"

namespace query {
namespace {

// A database that was skipped counts, so that its weight does not keep the others from being
// served.
bool hasFileFor(const std::filesystem::path& folder, const std::string& name) {
  return std::any_of(std::filesystem::directory_iterator(folder), {},
                     [&](const auto& entry) { return entry.path().stem() == name; });
}

class Tenants {
 public:
  Tenants(const Catalogue& catalogue, const Options& options)
      : resultBytes_(options.resultBytes), budget_(options.connections) {
    for (const auto& [name, weight] : options.weights) {
      if (!hasFileFor(options.folder, name))
        throw std::runtime_error("--weight: there is no database " + name);
    }
    // More at once would only make each slower, and take memory.
    const std::size_t places = options.tenantConnections != 0
                                   ? options.tenantConnections
                                   : std::max<std::size_t>(weft::runtimeStats().carriers, 2);
    for (const auto& [name, file] : catalogue) {
      executors_.emplace(
          name, weft::newVirtualThreadPool(
                    {.name = name,
                     .maxRunning = places,
                     .maxQueued = options.tenantQueue,
                     .weight = options.weights.contains(name) ? options.weights.at(name) : 1,
                     .timeQuota = options.timeQuota,
                     .cpuQuota = options.cpuQuota,
                     .maxQueueDelay = options.queueDelay}));
    }
  }

  Outcome run(const Catalogue::value_type& tenant, const std::string& sql) try {
    auto future = executors_.at(tenant.first).submit([&] {
      // SQLite's progress handler is where the query gives way, and where a quota interrupts it.
      Outcome outcome{budget_.run(tenant.second, sql, resultBytes_, weft::this_thread::keepGoing)};
      try {
        weft::this_thread::checkpoint();
      } catch (const weft::Cancelled& cancelled) {
        outcome.interruptedBy = toString(cancelled.reason());
      }
      return outcome;
    });
    Outcome outcome = future.get();
    outcome.times = *future.times();
    return outcome;
  } catch (const weft::TaskCancelled&) {
    throw Busy("the time was up before the query could start");
  }

 private:
  std::size_t resultBytes_;
  ConnectionBudget budget_;
  std::map<std::string, weft::Executor> executors_;
};

void serve(const Options& options) {
  weft::configure({.stackSize = ReadOnlyDatabase::stackSize,
                   .maxRunning = options.connections,
                   .maxQueued = options.queue,
                   .maxQueueDelay = options.queueDelay});
  limitSqliteMemory(options.memoryMebibytes << 20);
  const Catalogue catalogue = readCatalogue(options.folder, options.demos);
  Tenants tenants(catalogue, options);
  weft::http::serve(routesFor(catalogue, std::bind_front(&Tenants::run, &tenants)), options.server);
}

}  // namespace
}  // namespace query

int main(int argc, char** argv) try {
  const auto parsed = query::parseOptions(argc, argv);
  const auto* options = std::get_if<query::Options>(&parsed);
  if (!options) return static_cast<int>(std::get<samples::ExitStatus>(parsed));
  query::serve(*options);
} catch (const std::exception& error) {
  std::cerr << "query-server: " << error.what() << '\n';
  return static_cast<int>(samples::ExitStatus::failure);
}
