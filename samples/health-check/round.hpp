#pragma once

#include <chrono>
#include <string>
#include <system_error>
#include <vector>
#include <weft/clock.hpp>

namespace health {

struct Probe {
  std::error_code error;  ///< Empty if the target is up.
  std::chrono::nanoseconds took{};
};

struct Round {
  weft::Clock::time_point began;
  std::chrono::nanoseconds took{};
  std::vector<Probe> probes;  ///< In the order of the targets.
};

/// Probes all targets at once, each on a virtual thread of its own.
Round probeAll(const std::vector<std::string>& targets, std::chrono::nanoseconds timeout);

}  // namespace health
