#include "read_only_database.hpp"

#include <sqlite3.h>

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "sqlite_memory.hpp"

namespace query {
namespace {

using Json = nlohmann::json;
using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

constexpr int stepsBetweenChecks = 200;
constexpr int busyMilliseconds = 100;

// A query gives way only between steps, so these bound the work of one step and of compiling.
constexpr std::array<std::pair<int, int>, 6> limits{{{SQLITE_LIMIT_LENGTH, 65'536},
                                                     {SQLITE_LIMIT_SQL_LENGTH, 16'384},
                                                     {SQLITE_LIMIT_EXPR_DEPTH, 100},
                                                     {SQLITE_LIMIT_COMPOUND_SELECT, 50},

                                                     {SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200},
                                                     {SQLITE_LIMIT_ATTACHED, 0}}};

// Compiling cannot be interrupted, and a short text can nest its way to millions of subqueries.
constexpr std::size_t bytesToCompile = std::size_t{4} << 20;

int authorise(void* /*unused*/, int action, const char* subject, const char* name,
              const char* /*database*/, const char* /*view*/) {
  switch (action) {
    case SQLITE_SELECT:

    case SQLITE_READ:
    case SQLITE_RECURSIVE:
      return SQLITE_OK;
    // Virtual tables such as json_each ask for these while they are set up. No statement that
    // writes gets to run.
    case SQLITE_UPDATE:
      return subject == std::string_view("sqlite_master") ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_PRAGMA:
      return subject == std::string_view("data_version") ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_FUNCTION:
      return name == std::string_view("load_extension") ||
                     name == std::string_view("fts3_tokenizer")
                 ? SQLITE_DENY
                 : SQLITE_OK;
    default:
      return SQLITE_DENY;
  }
}

struct ToJson {
  Json operator()(const Blob& blob) const {
    return {{"hex", boost::algorithm::hex_lower(blob.bytes)}};
  }
  Json operator()(const auto& value) const { return value; }
};

// SQLite does not copy the bytes, so they must outlive the statement.
struct BindValue {
  int operator()(std::nullptr_t) const { return sqlite3_bind_null(statement, index); }
  int operator()(std::int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(const Blob& blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

std::string textOf(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

struct JsonSink final : RowSink {
  explicit JsonSink(std::size_t limit) : maxBytes(limit) {}

  void setColumns(std::vector<std::string> names) override { columns = textOf(names); }

  bool add(const Row& row) override {
    const std::size_t before = rows.size();
    rows += before == 1 ? "[" : ",[";
    for (int column = 0; column < row.size() && rows.size() < maxBytes; ++column) {
      rows += (column == 0 ? "" : ",") + textOf(std::visit(ToJson{}, row[column]));
    }
    rows += ']';
    if (rows.size() < maxBytes) return true;
    rows.resize(before);
    return false;
  }

  std::size_t maxBytes;
  std::string columns;
  std::string rows = "[";  // Without its closing bracket.
};

std::string uriOf(const std::filesystem::path& file) {
  std::string uri = "file://";
  for (const char letter : file.string()) {
    const bool special = letter == '%' || letter == '?' || letter == '#';
    uri += special ? '%' + boost::algorithm::hex(std::string(1, letter)) : std::string(1, letter);
  }
  return uri;
}

// SQLite keeps such a file beside the target of a symbolic link.
std::filesystem::path companionOf(const std::filesystem::path& file, const char* suffix) {
  return weakly_canonical(file) += suffix;
}

}  // namespace

int Row::size() const { return sqlite3_column_count(statement_); }

Value Row::operator[](int column) const {
  const int type = sqlite3_column_type(statement_, column);
  if (type == SQLITE_NULL) return nullptr;
  if (type == SQLITE_INTEGER) return std::int64_t{sqlite3_column_int64(statement_, column)};
  if (type == SQLITE_FLOAT) return sqlite3_column_double(statement_, column);
  // Only the call for text converts from a database's UTF-16.
  const void* start = type == SQLITE_TEXT ? sqlite3_column_text(statement_, column)
                                          : sqlite3_column_blob(statement_, column);
  const auto* bytes = static_cast<const char*>(start);
  std::string value(bytes, bytes + sqlite3_column_bytes(statement_, column));
  if (type == SQLITE_TEXT) return value;
  return Blob{std::move(value)};
}

ReadOnlyDatabase::ReadOnlyDatabase(const std::filesystem::path& file)
    : file_(absolute(file)), connection_(nullptr, sqlite3_close) {
  open();
}

// Returns SQLite's result.
int ReadOnlyDatabase::connect(const std::string& parameters, const char* setUp) {
  sqlite3* opened = nullptr;
  int result =
      sqlite3_open_v2((uriOf(file_) + parameters).c_str(), &opened,
                      SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, nullptr);
  connection_.reset(opened);
  if (result != SQLITE_OK) return result;
  sqlite3_busy_timeout(opened, busyMilliseconds);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  result = sqlite3_exec(opened, setUp, nullptr, nullptr, nullptr);
  // This reads the schema too, to which the limits should not apply.
  if (result == SQLITE_OK)
    result = sqlite3_exec(opened, "SELECT 1 FROM sqlite_master LIMIT 1", nullptr, nullptr, nullptr);
  for (const auto& [limit, value] : limits) sqlite3_limit(opened, limit, value);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_set_authorizer(opened, authorise, nullptr);
  return result;
}

// To read a database in WAL mode, SQLite creates the WAL and its index if they are missing, which
// it cannot do in a read-only folder. They are missing only while no writer has the database open,
// so it is then read without locks: alone, or with its WAL and an index on the heap.
void ReadOnlyDatabase::open() {
  const Version before = version();
  int result = connect("", "");
  // A rollback journal means that the database is half-way through a transaction.
  const bool unlocked = (result == SQLITE_CANTOPEN || result == SQLITE_READONLY) &&
                        !exists(companionOf(file_, "-journal"));
  if (unlocked) {
    result = exists(companionOf(file_, "-wal"))
                 ? connect("?vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")
                 : connect("?immutable=1", "");
  }
  if (result != SQLITE_OK) {
    unlockedAt_.emplace();  // No file has this version, so the next query opens it again.
    if (result == SQLITE_READONLY)
      throw std::runtime_error(
          "an unfinished transaction must be rolled back, which only a writer can do");
    fail(result);
  }
  unlockedAt_ = unlocked ? std::optional(before) : std::nullopt;
}

ReadOnlyDatabase::Version ReadOnlyDatabase::version() const {
  auto of = [this](const char* suffix) {
    const std::filesystem::path file = companionOf(file_, suffix);
    std::error_code missing;
    return std::pair(file_size(file, missing), last_write_time(file, missing));
  };
  return {of(""), of("-wal"), of("-shm")};
}

Rows ReadOnlyDatabase::run(const std::string& sql, std::size_t mostBytes,
                           const std::function<bool()>& keepGoing) {
  JsonSink sink(mostBytes);
  const Rows::End end = scan(sql, {}, sink, keepGoing);
  return {std::move(sink.columns), std::move(sink.rows) + ']', end};
}

// Another mount of a read-only folder may be writable.
Rows::End ReadOnlyDatabase::scan(const std::string& sql, std::span<const Value> parameters,
                                 RowSink& sink, const std::function<bool()>& keepGoing) {
  if (isStale()) open();
  try {
    const Rows::End end = select(sql, parameters, sink, keepGoing);
    if (!isStale()) return end;
  } catch (const std::runtime_error&) {
    if (!isStale()) throw;
  }
  throw Busy("the database changed during the query");
}

void ReadOnlyDatabase::fail(int result) const {
  const std::string message = sqlite3_errmsg(connection_.get());
  switch (result) {
    case SQLITE_AUTH:
    case SQLITE_READONLY:
      throw BadQuery("only SELECT is allowed");
    case SQLITE_TOOBIG:
      throw BadQuery("SQL has at most 16 KiB, and a value at most 64 KiB");
    case SQLITE_ERROR:

    case SQLITE_MISMATCH:
      throw BadQuery(message);
    case SQLITE_BUSY:
    case SQLITE_NOMEM:
      throw Busy(message);
    default:
      throw std::runtime_error(message);
  }
}

void ReadOnlyDatabase::bind(sqlite3_stmt* statement, std::span<const Value> parameters) const {
  const int wanted = sqlite3_bind_parameter_count(statement);
  if (std::cmp_not_equal(wanted, parameters.size())) {
    throw BadQuery("the SQL has placeholders for " + std::to_string(wanted) +
                   " parameters, and got " + std::to_string(parameters.size()));
  }
  for (int index = 0; index < wanted; ++index) {
    const int result = std::visit(BindValue{statement, index + 1}, parameters[index]);
    if (result != SQLITE_OK) fail(result);
  }
}

Rows::End ReadOnlyDatabase::select(const std::string& sql, std::span<const Value> parameters,
                                   RowSink& sink, const std::function<bool()>& keepGoing) {
  if (sql.find('\0') != std::string::npos)
    throw BadQuery("the SQL has a NUL byte; send it as UTF-8");

  sqlite3_progress_handler(
      connection_.get(), stepsBetweenChecks,
      [](void* ask) { return (*static_cast<const std::function<bool()>*>(ask))() ? 0 : 1; },
      const_cast<std::function<bool()>*>(&keepGoing));

  const char* rest = sql.c_str();
  auto prepareNext = [&] {
    sqlite3_stmt* prepared = nullptr;
    const Allowance allowance(bytesToCompile);
    const int result = sqlite3_prepare_v2(connection_.get(), rest, -1, &prepared, &rest);
    if (result == SQLITE_NOMEM && allowance.usedUp()) throw BadQuery("the query is too complex");
    if (result == SQLITE_INTERRUPT) throw Busy("the time was up before the query could start");
    if (result != SQLITE_OK) fail(result);
    return Statement(prepared, sqlite3_finalize);
  };
  const Statement statement = prepareNext();
  if (!statement || prepareNext()) throw BadQuery("send exactly one SQL statement");
  if (!sqlite3_stmt_readonly(statement.get())) fail(SQLITE_READONLY);
  bind(statement.get(), parameters);

  std::vector<std::string> names;
  for (int column = 0; column < sqlite3_column_count(statement.get()); ++column) {
    const char* name = sqlite3_column_name(statement.get(), column);
    names.emplace_back(name ? name : "");
  }
  sink.setColumns(std::move(names));
  while (true) {
    const int result = sqlite3_step(statement.get());
    if (result == SQLITE_DONE) return Rows::End::complete;
    if (result == SQLITE_INTERRUPT) return Rows::End::interrupted;
    if (result != SQLITE_ROW) fail(result);
    if (!sink.add(Row(statement.get()))) return Rows::End::tooLarge;
  }
}

}  // namespace query
