// A scheduled task probes the targets, and hands each round to the main thread to print, so that a
// slow terminal holds no carrier.

#include <iostream>
#include <weft/weft.hpp>

#include "demo.hpp"
#include "options.hpp"
#include "report.hpp"
#include "targets.hpp"

namespace health {
namespace {

void watch(const std::vector<std::string>& targets, const Options& options, DemoServers* demo) {
  weft::Channel<Round> rounds(0);
  auto scheduler = weft::newScheduledThreadPool(1, "round");
  scheduler.scheduleAtFixedRate([&] { rounds.send(probeAll(targets, options.timeout)); },
                                std::chrono::seconds(0), options.interval);

  Report report(targets, options.changesOnly);
  while (report.roundsPrinted() != options.rounds) {
    report.print(*rounds.receive(), std::cout);
    if (!std::cout) throw std::runtime_error("cannot write the report");
    if (demo && report.roundsPrinted() == *options.rounds / 2) {
      std::cout << "stopping " << demo->stopOne() << '\n';
    }
  }
  scheduler.shutdownNow();
}

ExitStatus run(const Options& options) {
  if (options.demo()) {
    DemoServers demo;
    std::cout << "No targets were given (see --help), so these are loopback servers of its own.\n";
    watch(demo.addresses(), options, &demo);
  } else {
    const std::vector<std::string> targets = readTargets(options);
    reserveDescriptors(targets.size());
    watch(targets, options, nullptr);
  }
  return ExitStatus::success;
}

}  // namespace
}  // namespace health

int main(int argc, char** argv) try {
  const auto parsed = health::parseOptions(argc, argv);
  const auto* options = std::get_if<health::Options>(&parsed);
  return static_cast<int>(options ? health::run(*options) : std::get<health::ExitStatus>(parsed));
} catch (const health::BadInput& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(health::ExitStatus::badInput);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(health::ExitStatus::failure);
}
