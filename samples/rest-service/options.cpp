#include "options.hpp"

#include "common/command_line.hpp"

namespace rest {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t postgresConnections = 16;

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

std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv) {
  Options options{
      .server = samples::serverDefaults("127.0.0.1:8080"),
      .store = {.location = "items.db", .connections = 0, .mostWaiting = 10'000, .timeout = 5s}};
  CLI::App app(
      "Serves JSON items at /items and /items/ID, with a virtual thread for each request.\n"
      "SIGTERM or SIGINT stops it once the requests in flight have been answered.",
      "rest-service");
  app.option_defaults()->always_capture_default();

  app.add_option("-d,--database", options.store.location,
                 "An SQLite file, or postgresql://user@host/name")
      ->type_name("PATH|URL");
  app.add_option("-p,--pool", options.store.connections,
                 "Database connections (default 16; for SQLite 1)")
      ->check(CLI::Range(1, 10'000))
      ->default_str("");
  app.add_option("--queue", options.store.mostWaiting, "Requests that may wait for one; then 503")
      ->check(CLI::Range(0, 10'000'000));
  samples::addDuration(app, "--database-timeout", options.store.timeout,
                       "For that wait, and again for the query; then 503");
  const auto status = samples::parseWithServerOptions(
      app, options.server, argc, argv, [&] { checkLocation(options.store.location); });
  if (status) return *status;
  // SQLite has one writer at a time, and its others poll where the pool's queue is fair.
  if (options.store.connections == 0) {
    options.store.connections = isPostgresUrl(options.store.location) ? postgresConnections : 1;
  }
  return options;
}

}  // namespace rest
