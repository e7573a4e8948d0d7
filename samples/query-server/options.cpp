#include "options.hpp"

#include <charconv>

#include "common/command_line.hpp"

namespace query {
namespace {

std::pair<std::string, unsigned> parseWeight(const std::string& text) {
  const std::size_t equals = text.find('=');
  const char* end = text.data() + text.size();
  unsigned weight = 0;
  if (equals == std::string::npos || std::from_chars(&text[equals + 1], end, weight).ptr != end ||
      weight < 1 || weight > 1'000'000) {
    throw CLI::ValidationError("--weight", "write NAME=N, with N from 1 to 1000000");
  }
  return {text.substr(0, equals), weight};
}

}  // namespace

std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv) {
  Options options;
  std::vector<std::string> weights;
  CLI::App app(
      "Runs read-only SQL that is posted to /databases/NAME, with a fair share for each database.",
      "query-server");
  app.option_defaults()->always_capture_default();
  app.add_option("-d,--databases", options.folder,
                 "The folder of NAME.db or NAME.sqlite files; made with demos if it is missing")
      ->type_name("PATH");
  app.add_option("--demos", options.demos, "How many of those")->check(CLI::Range(1, 10'000));
  app.add_option("-w,--weight", weights, "A database's share (default 1); may be repeated")
      ->type_name("NAME=N")
      ->default_str("");
  app.add_option("--connections", options.connections,
                 "Queries at once, and open databases, in all")
      ->check(CLI::Range(1, 10'000));
  app.add_option("--tenant-connections", options.tenantConnections,
                 "Queries at once on one database (default: one for each CPU)")
      ->check(CLI::Range(1, 10'000))
      ->default_str("");
  app.add_option("--queue", options.queue, "Queries that may wait, in all; then 503")
      ->check(CLI::Range(0, 1'000'000));
  app.add_option("--tenant-queue", options.tenantQueue, "The same for one database")
      ->check(CLI::Range(0, 1'000'000));
  samples::addDuration(app, "--queue-delay", options.queueDelay,
                       "While the oldest has waited longer, 503");
  samples::addDuration(app, "--time-quota", options.timeQuota,
                       "From a query's arrival; then its rows so far");
  samples::addDuration(app, "--cpu-quota", options.cpuQuota, "For its CPU time; then the same");
  app.add_option("--max-result", options.resultBytes, "Bytes of rows; then the same")
      ->check(CLI::Range(16, 1 << 30));
  app.add_option("--memory", options.memoryMebibytes, "MiB for SQLite, in all; then 503")
      ->check(CLI::Range(8, 1 << 20));
  const auto status = samples::parseWithServerOptions(app, options.server, argc, argv, [&] {
    for (const std::string& text : weights) {
      if (!options.weights.insert(parseWeight(text)).second)
        throw CLI::ValidationError("--weight", text + " names a database again");
    }
  });
  if (status) return *status;
  return options;
}

}  // namespace query
