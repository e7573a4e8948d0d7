#include "options.hpp"

#include <algorithm>

#include "common/command_line.hpp"

namespace health {
namespace {

constexpr std::chrono::nanoseconds defaultInterval = std::chrono::seconds(5);
constexpr std::chrono::nanoseconds demoInterval = std::chrono::milliseconds(500);
constexpr std::chrono::nanoseconds longestDefaultTimeout = std::chrono::seconds(5);
constexpr int demoRounds = 4;

}  // namespace

std::variant<Options, ExitStatus> parseOptions(int argc, char** argv) {
  Options options;
  std::optional<std::chrono::nanoseconds> interval;
  std::optional<std::chrono::nanoseconds> timeout;
  CLI::App app(
      "Checks that TCP ports accept connections, and that HTTP, HTTPS and UDP servers answer.\n"
      "With no targets it starts some of its own on loopback, and stops one part-way.",
      "health-check");
  // Not a list option, in which CLI11 would take "[::1]" for a list and drop the brackets.
  app.allow_extras();
  app.footer(
      "Every other argument is a target: host:port, IPv4:port, [IPv6]:port,\n"
      "http://host[:port][/path], https://host[:port][/path] or udp://host:port.");
  app.add_option("-f,--file", options.files, "Targets, one a line; # starts a comment")
      ->allow_extra_args(false)
      ->type_name("PATH|-");
  samples::addDuration(app, "-i,--interval", interval, "From one round to the next (default 5s)");
  samples::addDuration(app, "-t,--timeout", timeout,
                       "For each probe (default 4/5 of the interval, at most 5s)");
  app.add_option("-n,--rounds", options.rounds, "Stop after this many (default: go on)")
      ->type_name("COUNT");
  app.add_flag("--once", options.once, "One round; exit with 3 if a target is down")
      ->excludes("--rounds");
  samples::addInputFile(app, "--ca-file", options.caFile,
                        "Trust these authorities and not the system's");
  app.add_option("--udp-message", options.udpMessage,
                 "What to send to UDP targets (default: ping and a newline)");
  app.add_flag("-c,--changes-only", options.changesOnly,
               "List a target only when it goes down or comes back");

  for (const char* name : {"--file", "--interval", "--timeout", "--rounds", "--ca-file"}) {
    app.get_option(name)->check(
        [](const std::string& value) { return value.empty() ? "its value is empty" : ""; });
  }

  try {
    app.parse(argc, argv);
    samples::requireOneReaderOfInput(app);
    options.targets = app.remaining();
    std::erase(options.targets, "--");
    for (const std::string& target : options.targets) {
      if (target.starts_with('-')) throw CLI::ValidationError(target, "there is no such option");
    }
    options.interval = interval.value_or(options.demo() ? demoInterval : defaultInterval);
    options.timeout = timeout.value_or(std::min(options.interval * 4 / 5, longestDefaultTimeout));
    if (options.once) {
      if (options.demo()) throw CLI::ValidationError("--once", "it needs at least one target");
      options.rounds = 1;
    } else if (options.timeout >= options.interval) {
      throw CLI::ValidationError("--timeout", "it must be shorter than the interval");
    }
    if (options.rounds && *options.rounds < 1)
      throw CLI::ValidationError("--rounds", "it must be at least 1");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::badInput;
  }
  if (options.demo() && !options.rounds) options.rounds = demoRounds;
  return options;
}

}  // namespace health
