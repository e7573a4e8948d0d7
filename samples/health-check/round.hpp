#pragma once

#include <chrono>
#include <vector>
#include <weft/clock.hpp>

#include "probe.hpp"

namespace health {

struct Round {
  [[nodiscard]] std::size_t downCount() const;
  weft::Clock::time_point began;
  std::chrono::nanoseconds took{};
  std::vector<Probe> probes;  ///< In the order of the targets.
};

/// Probes all targets at once, each on a virtual thread of its own.
Round probeAll(const std::vector<Target>& targets, const Prober& prober);

}  // namespace health
