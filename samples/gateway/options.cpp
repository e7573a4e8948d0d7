#include "options.hpp"

#include <algorithm>
#include <weft/host_port.hpp>

#include "common/command_line.hpp"

namespace gateway {
namespace {

// Takes the URL that a server prints, too.
std::string backendAddress(const std::string& argument) {
  if (argument.starts_with('-')) throw CLI::ValidationError(argument, "there is no such option");
  std::string_view text = argument;
  if (constexpr std::string_view scheme = "http://"; text.starts_with(scheme)) {
    text.remove_prefix(scheme.size());
    if (text.ends_with('/')) text.remove_suffix(1);
  }
  if (text.find('/') != text.npos) {
    throw CLI::ValidationError(argument, "a backend is host:port or http://host:port");
  }
  std::error_code error;
  const auto address = weft::HostPort::parse(text, error);
  if (error) throw CLI::ValidationError(argument, error.message());
  return address.toString();
}

void finishOptions(Options& options, const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "--") continue;
    std::string address = backendAddress(argument);
    if (std::ranges::count(options.backends, address) != 0) {
      throw CLI::ValidationError(argument, "this backend is given twice");
    }
    options.backends.push_back(std::move(address));
  }
  if (options.backends.empty()) throw CLI::RequiredError("A backend's host:port");
  if (!options.healthPath.starts_with('/') ||
      std::ranges::any_of(options.healthPath, [](unsigned char each) { return each <= ' '; })) {
    throw CLI::ValidationError("--health-path", "give a path that starts with / and has no space");
  }
  if (options.rate && !(*options.rate >= 0.001 && *options.rate <= 1e9)) {
    throw CLI::ValidationError("--rate", "give a number from 0.001 to 1000000000");
  }
}

}  // namespace

std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv) {
  Options options;
  options.server.stopTimeout = std::chrono::seconds(30);
  CLI::App app("Spreads HTTP requests over the backends that are healthy.", "gateway");
  app.option_defaults()->always_capture_default();
  // Not a list option, in which CLI11 would take "[::1]" for a list and drop the brackets.
  app.allow_extras();
  app.footer("Every other argument is a backend: host:port or http://host:port.");
  app.add_option("--connections", options.connections, "To each backend")
      ->check(CLI::Range(1, 100'000));
  app.add_option("--queue", options.queue, "Requests that may wait for one of those; then 503")
      ->check(CLI::Range(0, 10'000'000));
  samples::addDuration(app, "--connect-timeout", options.connectTimeout,
                       "Then the backend counts as down");
  samples::addDuration(app, "--timeout", options.timeout,
                       "For an answer, with waits and retries; then 504");
  app.add_option("--retries", options.retries, "For a safe request whose backend has failed")
      ->check(CLI::Range(0, 100));
  auto* rate = app.add_option("--rate", options.rate,
                              "Requests a second, in all; then 429 (default: no limit)");
  app.add_option("--burst", options.burst, "Requests at once (default: a second's worth)")
      ->check(CLI::Range(1, 1'000'000'000))
      ->needs(rate);
  app.add_option("--health-path", options.healthPath, "A healthy backend gives 2xx for this");
  samples::addDuration(app, "--health-interval", options.healthInterval, "Between checks");
  samples::addDuration(app, "--health-timeout", options.healthTimeout, "For each check");
  samples::addDuration(app, "--stop-timeout", options.server.stopTimeout,
                       "For the requests in flight, after SIGTERM");
  const auto status = samples::parseWithServerOptions(
      app, options.server, argc, argv, [&] { finishOptions(options, app.remaining()); });
  if (status) return *status;
  return options;
}

}  // namespace gateway
