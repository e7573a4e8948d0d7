#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>

#include "database.hpp"

namespace rest {
namespace {

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

std::string firstLine(std::string_view message) {
  return std::string(message.substr(0, message.find('\n')));
}

class Postgres final : public Database {
 public:
  Postgres(const std::string& url, std::chrono::nanoseconds timeout)
      : connection_(PQconnectdb(url.c_str()), PQfinish) {
    PQsetNoticeProcessor(
        connection_.get(), [](void*, const char*) {}, nullptr);
    if (PQstatus(connection_.get()) != CONNECTION_OK ||
        PQsetClientEncoding(connection_.get(), "UTF8") != 0) {
      throw Unavailable(firstLine(PQerrorMessage(connection_.get())));
    }
    // If this end gave up by leaving, the server would go on with the statement beside the next.
    run("SELECT set_config('statement_timeout', $1, false)",
        {std::to_string(std::chrono::ceil<std::chrono::milliseconds>(timeout).count())});
  }

  std::vector<Row> run(Statement statement, const std::vector<std::string>& parameters) override {
    std::vector<const char*> values;
    values.reserve(parameters.size());
    for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
    const Result result = checked(PQexecPrepared(connection_.get(), nameOf(statement).c_str(),
                                                 static_cast<int>(values.size()), values.data(),
                                                 nullptr, nullptr, 0));
    std::vector<Row> rows(PQntuples(result.get()));
    for (int row = 0; row < std::ssize(rows); ++row) {
      for (int column = 0; column < PQnfields(result.get()); ++column) {
        rows[row].emplace_back(PQgetvalue(result.get(), row, column));
      }
    }
    return rows;
  }

  void createTable() override {
    // The lock keeps services that start together from colliding.
    checked(PQexec(
        connection_.get(),
        "SELECT pg_advisory_xact_lock(hashtext('items'));"
        "CREATE TABLE IF NOT EXISTS items (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
        " name TEXT NOT NULL, quantity BIGINT NOT NULL)"));
  }

  // A server has nothing to say to an idle client but goodbye.
  bool isSound() override {
    pollfd socket{PQsocket(connection_.get()), POLLIN, 0};
    return PQtransactionStatus(connection_.get()) == PQTRANS_IDLE && poll(&socket, 1, 0) == 0;
  }

 private:
  std::string nameOf(Statement statement) {
    const auto known = std::find(prepared_.begin(), prepared_.end(), statement.sql);
    std::string name = std::to_string(known - prepared_.begin());
    if (known == prepared_.end()) {
      checked(PQprepare(connection_.get(), name.c_str(), statement.sql, 0, nullptr));
      prepared_.push_back(statement.sql);
    }
    return name;
  }

  Result checked(PGresult* answer) {
    Result result(answer, PQclear);
    const ExecStatusType status = PQresultStatus(answer);
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) return result;
    const std::string message = firstLine(PQerrorMessage(connection_.get()));
    // With no state the fault is the connection's. The classes are: connection, rolled back, out of
    // resources, and stopped by an operator.
    const char* state = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
    if (state && std::string_view(state) == "57014") throw TooSlow();
    const std::string_view kind = state ? std::string_view(state, 2) : "08";
    if (kind == "08" || kind == "40" || kind == "53" || kind == "57") throw Unavailable(message);
    throw std::runtime_error(message);
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_;
  std::vector<const char*> prepared_;
};

}  // namespace

std::unique_ptr<Database> connectToPostgres(const std::string& url,
                                            std::chrono::nanoseconds timeout) {
  return std::make_unique<Postgres>(url, timeout);
}

}  // namespace rest
