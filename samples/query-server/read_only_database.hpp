#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace query {

/// What is wrong with the SQL, for its sender.
class BadQuery : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// The database cannot answer now, but may later.
class Busy : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

struct Blob {
  std::string bytes;
};

/// SQLite's five types.
using Value = std::variant<std::nullptr_t, std::int64_t, double, std::string, Blob>;

/// The row that a query has just found.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] int size() const;
  Value operator[](int column) const;

 private:
  sqlite3_stmt* statement_;
};

/// Collects a query's result in the form that its caller needs.
class RowSink {
 public:
  virtual ~RowSink() = default;

  virtual void setColumns(std::vector<std::string> names) = 0;
  /// False if the row does not fit, which ends the query.
  virtual bool add(const Row& row) = 0;
};

struct Rows {
  enum class End { complete, interrupted, tooLarge };

  std::string columns;  ///< A JSON array of names.
  std::string rows;     ///< A JSON array of arrays.
  End end = End::complete;
};

/// One SQLite connection, on which SQL can only read, and only this file.
class ReadOnlyDatabase {
 public:
  /// The stack that the most deeply nested SQL needs.
  static constexpr std::size_t stackSize = std::size_t{8} << 20;

  /// Throws `std::runtime_error`.
  explicit ReadOnlyDatabase(const std::filesystem::path& file);

  /// Binds `parameters` to the placeholders in order, and gives the rows to `sink`. Calls
  /// `keepGoing` every few microseconds, and stops once that is false. Throws `BadQuery`, `Busy`
  /// and `std::runtime_error`, and what the sink has got is then void.
  Rows::End scan(const std::string& sql, std::span<const Value> parameters, RowSink& sink,
                 const std::function<bool()>& keepGoing);

  /// The same with no parameters, for as many rows as fit in `mostBytes` of JSON.
  Rows run(const std::string& sql, std::size_t mostBytes, const std::function<bool()>& keepGoing);

 private:
  // The size and the time of the last change, for the database, its WAL and the WAL's index.
  using Version = std::array<std::pair<std::uintmax_t, std::filesystem::file_time_type>, 3>;

  void open();
  int connect(const std::string& parameters, const char* setUp);
  [[nodiscard]] Version version() const;
  [[nodiscard]] bool isStale() const { return unlockedAt_ && *unlockedAt_ != version(); }
  Rows::End select(const std::string& sql, std::span<const Value> parameters, RowSink& sink,
                   const std::function<bool()>& keepGoing);
  void bind(sqlite3_stmt* statement, std::span<const Value> parameters) const;
  [[noreturn]] void fail(int result) const;

  std::filesystem::path file_;
  // Set if the connection takes no locks, and so is good only while the files stay as they were.
  std::optional<Version> unlockedAt_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace query
