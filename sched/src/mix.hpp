#pragma once

#include <cstdint>

namespace weft::detail {

/// Turns a counter into numbers that look random (the SplitMix64 finaliser). The same counts give
/// the same numbers, which the test clock needs.
constexpr std::uint64_t mix(std::uint64_t count) noexcept {
  std::uint64_t bits = count * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace weft::detail
