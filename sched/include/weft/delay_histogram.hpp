#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace weft {

struct DelayHistogram {
  using Micros = std::chrono::microseconds;
  static constexpr std::array bounds{Micros(10),      Micros(30),       Micros(100),
                                     Micros(300),     Micros(1'000),    Micros(3'000),
                                     Micros(10'000),  Micros(30'000),   Micros(100'000),
                                     Micros(300'000), Micros(1'000'000)};

  /// Each counts the delays up to its bound and above the one before. The last has no bound.
  std::array<std::uint64_t, bounds.size() + 1> counts{};
  std::chrono::duration<double> sum{};
};

}  // namespace weft
