#include "catalogue.hpp"

#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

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
  const fs::path unfinished = folder.string() + ".new-" + std::to_string(getpid());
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

bool needsNoEscaping(std::string_view name) {
  return std::all_of(name.begin(), name.end(), [](unsigned char letter) {
    return std::isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  });
}

}  // namespace

Catalogue readCatalogue(const fs::path& folder, int demos) {
  const fs::path whole = (absolute(folder) / "").lexically_normal().parent_path();
  if (!exists(whole)) makeDemos(whole, demos);
  Catalogue catalogue;
  for (const fs::directory_entry& entry : fs::directory_iterator(whole)) {
    const fs::path& file = entry.path();
    if (!boost::iequals(file.extension().string(), ".db")) continue;
    try {
      if (!needsNoEscaping(file.stem().string())) {
        throw std::runtime_error(
            "a name has only ASCII letters, digits, dots, hyphens and underscores");
      }
      if (!catalogue.emplace(file.stem(), file).second)
        throw std::runtime_error("two files have this name");
      const ReadOnlyDatabase opens(file);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(file.string() + ": " + error.what());
    }
  }
  if (catalogue.empty()) throw std::runtime_error(folder.string() + " has no file named NAME.db");
  return catalogue;
}

}  // namespace query
