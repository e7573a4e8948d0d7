#include "catalogue.hpp"

#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "read_only_database.hpp"

namespace query {
namespace {

namespace fs = std::filesystem;

constexpr const char* demoSql =
    "PRAGMA synchronous = OFF;"
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, cents INTEGER NOT NULL);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)"
    " INSERT INTO orders SELECT i, 'customer ' || abs(random() % 500), abs(random() % 10000) FROM "
    "n";

// Under another name first, so that a start that is cut short leaves no half of it.
void makeDemos(const fs::path& folder, int count) {
  static std::atomic<int> attempts = 0;  // Several threads may be making the same folder.
  const fs::path unfinished =
      folder.string() + ".new-" + std::to_string(getpid()) + '-' + std::to_string(++attempts);
  create_directories(unfinished);
  for (int number = 1; number <= count; ++number) {
    const fs::path file = unfinished / ("demo-" + std::to_string(number) + ".db");
    sqlite3* opened = nullptr;
    const int result = sqlite3_open(file.c_str(), &opened);
    const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(opened, sqlite3_close);
    if (result != SQLITE_OK ||
        sqlite3_exec(opened, demoSql, nullptr, nullptr, nullptr) != SQLITE_OK) {
      throw std::runtime_error(file.string() + ": " + sqlite3_errmsg(opened));
    }
  }
  std::error_code anotherWasFirst;
  rename(unfinished, folder, anotherWasFirst);
  remove_all(unfinished);
}

bool isUtf8(const std::string& text) try {
  return !nlohmann::json(text).dump().empty();
} catch (const nlohmann::json::type_error&) {
  return false;
}

// SQLite keeps these beside a database.
bool isCompanion(const fs::path& file) {
  const std::string name = file.filename();
  return name.ends_with("-wal") || name.ends_with("-shm") || name.ends_with("-journal");
}

// Throws `std::runtime_error` with the reason if the file cannot be served.
void add(Catalogue& catalogue, const fs::path& file) {
  static const std::vector<std::string> suffixes{".db",      ".db3",  ".sqlite",
                                                 ".sqlite3", ".s3db", ".sl3"};
  const std::string name = file.stem();
  auto isOwn = [&](const std::string& suffix) {
    return boost::iequals(file.extension().string(), suffix);
  };
  if (std::none_of(suffixes.begin(), suffixes.end(), isOwn))
    throw std::runtime_error("its name ends in none of " + boost::join(suffixes, ", "));
  if (!isUtf8(name)) throw std::runtime_error("its name is not UTF-8");
  if (const auto other = catalogue.find(name); other != catalogue.end())
    throw std::runtime_error(other->second.filename().string() + " has the same name");
  // Opening a FIFO would wait.
  if (std::error_code error; !is_regular_file(file, error))
    throw std::runtime_error(error ? error.message() : "it is not a regular file");
  const ReadOnlyDatabase opens(file);
  catalogue.emplace(name, file);
}

}  // namespace

Catalogue readCatalogue(const fs::path& folder, int demos) {
  const fs::path whole = (absolute(folder) / "").lexically_normal().parent_path();
  if (!exists(whole)) makeDemos(whole, demos);
  Catalogue catalogue;
  // In order, so that the same one of two files with one name is served each time.
  for (const fs::path& file :
       std::set<fs::path>(fs::directory_iterator(whole), fs::directory_iterator())) {
    try {
      if (!isCompanion(file)) add(catalogue, file);
    } catch (const std::runtime_error& error) {
      std::cerr << "skipping " + file.string() + ": " + error.what() + '\n';
    }
  }
  if (catalogue.empty())
    throw std::runtime_error(folder.string() +
                             " has no file named NAME.db or NAME.sqlite that can be served");
  return catalogue;
}

}  // namespace query
