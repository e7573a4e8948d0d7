#include "random.hpp"

#include "kernel.hpp"
#include "thread_local.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL PerOsThread<std::uint64_t> generatorState;

}  // namespace

// SplitMix64. The standard engines either are large or have weak low bits.
std::uint64_t randomBits() noexcept {
  const CriticalSection onOneCarrier;
  std::uint64_t& state = *generatorState;
  if (state == 0) state = static_cast<std::uint64_t>(RealClock::now().time_since_epoch().count());
  std::uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

void restartRandomBits() noexcept {
  const CriticalSection onOneCarrier;
  *generatorState = 1;
}

}  // namespace weft::detail
