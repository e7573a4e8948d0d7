#pragma once

#include <list>
#include <mutex>

#include "read_only_database.hpp"

namespace query {

/// The open connections of all tenants. An idle one keeps its page cache until another tenant needs
/// its place. No caller waits here: the process runs at most as many queries as there are places,
/// and has decided by weight whose they are.
class ConnectionBudget {
 public:
  explicit ConnectionBudget(std::size_t size) : size_(size) {}

  /// Calls `work` with a connection to `file`, which is one of the catalogue's own objects.
  void use(const std::filesystem::path& file, const std::function<void(ReadOnlyDatabase&)>& work);

  /// As `ReadOnlyDatabase::run`, on such a connection.
  Rows run(const std::filesystem::path& file, const std::string& sql, std::size_t mostBytes,
           const std::function<bool()>& keepGoing);

 private:
  struct Connection {
    explicit Connection(const std::filesystem::path& own) : file(&own), database(own) {}

    const std::filesystem::path* file;
    ReadOnlyDatabase database;
  };
  using Connections = std::list<Connection>;

  Connections take(const std::filesystem::path& file);
  void giveBack(Connections& taken);

  std::size_t size_;
  std::mutex mutex_;
  Connections idle_;  // The most recently used first.
  std::size_t busy_ = 0;
};

}  // namespace query
