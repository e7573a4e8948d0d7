#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include <weft/executor.hpp>
#include <weft/semaphore.hpp>

#include "query-server/catalogue.hpp"
#include "query-server/connection_budget.hpp"

namespace addon {

struct Options {
  std::filesystem::path folder;
  int demos = 0;
  std::map<std::string, unsigned> weights;
  weft::ExecutorOptions limits;  ///< For each tenant.
  std::size_t maxResultBytes = 0;
};

/// What a query has found, which is not all if it was cut short.
struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<query::Value>> rows;
  bool tooLarge = false;
  std::optional<weft::CancelReason> interruptedBy;
  std::shared_ptr<void> permit;  ///< One of its tenant's, given back when the table is destroyed.
};

/// The databases of one folder, each with an executor. It knows nothing of Node.js.
class Tenants {
 public:
  /// Sets the limits that all instances share, the first time. Call it before any other use of
  /// Weft.
  static void configureProcess();

  /// Reads the folder. Throws `std::runtime_error`.
  explicit Tenants(const Options& options);

  [[nodiscard]] const query::Catalogue& catalogue() const { return catalogue_; }
  /// Throws `query::BadQuery` if there is no such database.
  weft::Executor& executorOf(const std::string& name);
  /// Call it in a task of that database's executor. It parks while `maxRunning` of the database's
  /// tables are alive, so a slow reader fills the tenant's queue and not the process's memory.
  /// Throws `Cancelled`, and as `ReadOnlyDatabase::scan`.
  Table run(const std::string& name, const std::string& sql,
            std::span<const query::Value> parameters);
  /// Cancels all queries and refuses new ones. It does not wait.
  void cancel();

 private:
  struct Tenant {
    std::shared_ptr<weft::Semaphore> tablePermits;
    weft::Executor executor;
  };

  std::size_t maxResultBytes_;
  query::Catalogue catalogue_;
  query::ConnectionBudget connections_;
  std::map<std::string, Tenant> tenants_;
};

}  // namespace addon
