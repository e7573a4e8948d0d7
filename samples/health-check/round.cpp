#include "round.hpp"

#include <algorithm>
#include <weft/weft.hpp>

namespace health {

std::size_t Round::downCount() const {
  return std::count_if(probes.begin(), probes.end(),
                       [](const Probe& probe) { return probe.fault; });
}

Round probeAll(const std::vector<Target>& targets, const Prober& prober) {
  Round round{.began = weft::Clock::now(), .probes = {}};
  auto pool = weft::newVirtualThreadPool({.name = "probe"});
  std::vector<weft::Future<Probe>> pending;
  pending.reserve(targets.size());
  for (const Target& target : targets) {
    pending.push_back(pool.submit([&] { return prober.probe(target); }));
  }
  for (auto& future : pending) round.probes.push_back(future.get());
  round.took = weft::Clock::now() - round.began;
  return round;
}

}  // namespace health
