#include <sqlite3.h>

#include "database.hpp"

namespace rest {
namespace {

constexpr int busyMilliseconds = 1000;

class Sqlite final : public Database {
 public:
  explicit Sqlite(std::string path) : path_(std::move(path)) {
    sqlite3* opened = nullptr;
    const int result = sqlite3_open(path_.c_str(), &opened);
    connection_.reset(opened);
    check(result);
    sqlite3_busy_timeout(opened, busyMilliseconds);
  }

  std::vector<Row> run(Statement statement, const std::vector<std::string>& parameters) override {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), statement.sql, -1, &prepared, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const int index =
          sqlite3_bind_parameter_index(prepared, ('$' + std::to_string(i + 1)).c_str());
      check(sqlite3_bind_text(prepared, index, parameters[i].c_str(), -1, nullptr));
    }
    std::vector<Row> rows;
    while (check(sqlite3_step(prepared)) == SQLITE_ROW) {
      Row& row = rows.emplace_back();
      for (int column = 0; column < sqlite3_column_count(prepared); ++column) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(prepared, column));
        row.emplace_back(text ? text : "");
      }
    }
    return rows;
  }

  void createTable() override {
    run("PRAGMA journal_mode = WAL", {});
    run("CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY AUTOINCREMENT,"
        " name TEXT NOT NULL, quantity INTEGER NOT NULL)",
        {});
  }

  bool isSound() override { return true; }

 private:
  int check(int result) const {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return result;
    const std::string message = path_ + ": " + sqlite3_errmsg(connection_.get());
    if (result == SQLITE_BUSY || result == SQLITE_FULL || result == SQLITE_CANTOPEN) {
      throw Unavailable(message);
    }
    throw std::runtime_error(message);
  }

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
};

}  // namespace

std::unique_ptr<Database> openSqlite(const std::string& path) {
  return std::make_unique<Sqlite>(path);
}

}  // namespace rest
