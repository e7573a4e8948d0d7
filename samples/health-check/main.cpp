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

// Returns how many were down in the last round.
std::size_t watch(const std::vector<Target>& targets, const Options& options, DemoServers* demo) {
  const Prober prober(options, targets);
  weft::Channel<Round> rounds(0);
  auto scheduler = weft::newScheduledThreadPool(1, "round");
  scheduler.scheduleAtFixedRate([&] { rounds.send(probeAll(targets, prober)); },
                                std::chrono::seconds(0), options.interval);

  Report report(targets, options.changesOnly);
  std::size_t down = 0;
  while (report.roundsPrinted() != options.rounds) {
    const Round round = *rounds.receive();
    down = round.downCount();
    report.print(round, std::cout);
    if (!std::cout) throw std::runtime_error("cannot write the report");
    if (demo && report.roundsPrinted() == *options.rounds / 2) {
      std::cout << "stopping " << demo->stopOne() << '\n';
    }
  }
  scheduler.shutdownNow();
  return down;
}

ExitStatus run(const Options& options) {
  if (options.demo()) {
    DemoServers demo;
    std::cout << "No targets were given (see --help), so these are loopback servers of its own.\n";
    std::vector<Target> targets;
    for (const std::string& address : demo.addresses()) targets.push_back(Target::parse(address));
    watch(targets, options, &demo);
    return ExitStatus::success;
  }
  const std::vector<Target> targets = readTargets(options);
  reserveDescriptors(targets.size());
  const std::size_t down = watch(targets, options, nullptr);
  return options.once && down != 0 ? ExitStatus::targetDown : ExitStatus::success;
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
