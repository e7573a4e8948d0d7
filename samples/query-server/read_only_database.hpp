#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

struct sqlite3;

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

  /// Calls `keepGoing` every few microseconds, and gives the rows so far once that is false or they
  /// would take more than `mostBytes`. Throws `BadQuery`, `Busy` and `std::runtime_error`.
  Rows run(const std::string& sql, std::size_t mostBytes, const std::function<bool()>& keepGoing);

 private:
  // The size and the time of the last change, for the database, its WAL and the WAL's index.
  using Version = std::array<std::pair<std::uintmax_t, std::filesystem::file_time_type>, 3>;

  void open();
  int connect(const std::string& parameters, const char* setUp);
  [[nodiscard]] Version version() const;
  [[nodiscard]] bool isStale() const { return unlockedAt_ && *unlockedAt_ != version(); }
  Rows select(const std::string& sql, std::size_t mostBytes,
              const std::function<bool()>& keepGoing);
  [[noreturn]] void fail(int result) const;

  std::filesystem::path file_;
  // Set if the connection takes no locks, and so is good only while the files stay as they were.
  std::optional<Version> unlockedAt_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace query
