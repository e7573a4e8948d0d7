#pragma once

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace rest {

/// The database cannot answer now, but may later.
class Unavailable : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// The database has given up on a statement, and the connection is as good as before.
class TooSlow : public std::runtime_error {
 public:
  TooSlow() : runtime_error("the database took too long") {}
};

using Row = std::vector<std::string>;

/// SQL that is fixed when the program is compiled, so that no request can become part of it.
struct Statement {
  consteval Statement(const char* text) : sql(text) {}

  const char* sql;
};

/// One connection, for one thread at a time. It uses its client library's plain blocking calls.
class Database {
 public:
  virtual ~Database() = default;

  /// `$1`, `$2` and so on stand for the parameters. Throws `Unavailable`, `TooSlow` and
  /// `std::runtime_error`.
  virtual std::vector<Row> run(Statement statement, const std::vector<std::string>& parameters) = 0;
  virtual void createTable() = 0;
  /// For one that has been idle.
  virtual bool isSound() = 0;
};

// Both throw `Unavailable`.
std::unique_ptr<Database> connectToPostgres(const std::string& url,
                                            std::chrono::nanoseconds timeout);
std::unique_ptr<Database> openSqlite(const std::string& path);

inline bool isPostgresUrl(std::string_view location) {
  return location.starts_with("postgresql://") || location.starts_with("postgres://");
}

}  // namespace rest
