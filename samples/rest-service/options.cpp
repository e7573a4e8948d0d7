#include "options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace rest {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t postgresConnections = 16;

void addSeconds(CLI::App& app, const std::string& name, std::chrono::nanoseconds& length,
                const std::string& meaning) {
  auto set = [name, &length](double seconds) {
    if (!(seconds >= 0.001 && seconds <= 86'400)) {
      throw CLI::ValidationError(name, "give a number of seconds from 0.001 to 86400");
    }
    length = std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
  };
  app.add_option_function<double>(name, set, meaning)
      ->type_name("SECONDS")
      ->default_str(std::to_string(length / 1s));
}

void checkLocation(const std::string& location) {
  if (isPostgresUrl(location)) return;
  if (location.find("://") != std::string::npos || location.find('=') != std::string::npos) {
    throw CLI::ValidationError("--database", "a URL must start with postgresql://");
  }
  // Each of these would give every connection a database of its own, which a restart would lose.
  if (location == ":memory:" || location.starts_with("file:")) {
    throw CLI::ValidationError("--database", "give the plain path of a file");
  }
}

}  // namespace

std::variant<Options, ExitStatus> parseOptions(int argc, char** argv) {
  Options options{
      .address = "127.0.0.1:8080",
      .store = {.location = "items.db", .connections = 0, .mostWaiting = 10'000, .timeout = 5s},
      .limits = {.headerBytes = 8192, .bodyBytes = 65'536, .idle = 60s, .transfer = 10s},
      .certificateFile = {},
      .keyFile = {}};
  CLI::App app(
      "Serves JSON items at /items and /items/ID, with a virtual thread for each connection.\n"
      "SIGTERM or SIGINT stops it once the requests in flight have been answered.",
      "rest-service");
  app.option_defaults()->always_capture_default();
  app.add_option("-l,--listen", options.address, "Where to listen")->type_name("HOST:PORT");
  app.add_option("-d,--database", options.store.location,
                 "An SQLite file, or postgresql://user@host/name")
      ->type_name("PATH|URL");
  app.add_option("-p,--pool", options.store.connections,
                 "Database connections (default 16; for SQLite 1)")
      ->check(CLI::Range(1, 10'000))
      ->default_str("");
  app.add_option("--queue", options.store.mostWaiting, "Requests that may wait for one; then 503")
      ->check(CLI::Range(0, 10'000'000));
  addSeconds(app, "--database-timeout", options.store.timeout,
             "For that wait and the query; then 503");
  app.add_option("--max-header", options.limits.headerBytes, "In bytes; then 431")
      ->check(CLI::Range(256, 1 << 20));
  app.add_option("--max-body", options.limits.bodyBytes, "In bytes; then 413")
      ->check(CLI::Range(1, 1 << 26));
  addSeconds(app, "--idle-timeout", options.limits.idle, "Between requests; then it closes");
  addSeconds(app, "--request-timeout", options.limits.transfer,
             "For a request to arrive; then 408");
  auto* certificate =
      app.add_option("--certificate", options.certificateFile, "Serve HTTPS with this PEM chain")
          ->type_name("PATH");
  auto* key = app.add_option("--key", options.keyFile, "Its private key")->type_name("PATH");
  certificate->needs(key);
  key->needs(certificate);
  for (CLI::Option* option :
       app.get_options([](CLI::Option* each) { return each->get_expected() > 0; })) {
    option->check(
        [](const std::string& value) { return value.empty() ? "its value is empty" : ""; });
  }

  try {
    app.parse(argc, argv);
    checkLocation(options.store.location);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::badInput;
  }
  // SQLite has one writer at a time, and its others poll where the pool's queue is fair.
  if (options.store.connections == 0) {
    options.store.connections = isPostgresUrl(options.store.location) ? postgresConnections : 1;
  }
  return options;
}

}  // namespace rest
