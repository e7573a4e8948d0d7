#include "random.hpp"

#include "kernel.hpp"
#include "opaque.hpp"

namespace weft::detail {
namespace {

WEFT_THREAD_LOCAL std::uint64_t randomState = 0;

}  // namespace

// SplitMix64. The standard engines either are large or have weak low bits.
WEFT_OPAQUE std::uint64_t randomBits() noexcept {
  if (randomState == 0)
    randomState = static_cast<std::uint64_t>(RealClock::now().time_since_epoch().count());
  std::uint64_t bits = randomState += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

WEFT_OPAQUE void restartRandomBits() noexcept { randomState = 1; }

}  // namespace weft::detail
