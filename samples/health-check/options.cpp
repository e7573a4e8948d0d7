#include "options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

namespace health {
namespace {

constexpr double defaultInterval = 5;
constexpr double demoInterval = 0.5;
constexpr std::chrono::nanoseconds longestDefaultTimeout = std::chrono::seconds(5);
constexpr int demoRounds = 4;

std::chrono::nanoseconds fromSeconds(const std::string& option, double seconds) {
  if (!(seconds >= 0.001 && seconds <= 86'400)) {
    throw CLI::ValidationError(option, "give a number of seconds from 0.001 to 86400");
  }
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

std::variant<Options, ExitStatus> parseOptions(int argc, char** argv) {
  Options options;
  std::optional<double> interval;
  std::optional<double> timeout;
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
      ->type_name("PATH");
  app.add_option("-i,--interval", interval, "From one round to the next (default 5)")
      ->type_name("SECONDS");
  app.add_option("-t,--timeout", timeout, "For each probe (default 4/5 of the interval, at most 5)")
      ->type_name("SECONDS");
  app.add_option("-n,--rounds", options.rounds, "Stop after this many (default: go on)")
      ->type_name("COUNT");
  app.add_flag("--once", options.once, "One round; exit with 3 if a target is down")
      ->excludes("--rounds");
  app.add_option("--ca-file", options.caFile, "Trust these authorities and not the system's")
      ->type_name("PATH");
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
    options.targets = app.remaining();
    std::erase(options.targets, "--");
    for (const std::string& target : options.targets) {
      if (target.starts_with('-')) throw CLI::ValidationError(target, "there is no such option");
    }
    const double seconds = interval.value_or(options.demo() ? demoInterval : defaultInterval);
    options.interval = fromSeconds("--interval", seconds);
    options.timeout = timeout ? fromSeconds("--timeout", *timeout)
                              : std::min(options.interval * 4 / 5, longestDefaultTimeout);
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
