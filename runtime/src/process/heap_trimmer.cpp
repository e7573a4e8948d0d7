#include "heap_trimmer.hpp"

#include <malloc.h>

#include <utility>

#include "sched/src/heap/heap_surplus.hpp"

namespace weft::detail {
namespace {

// Bursts that come closer together than this use the same pages again.
constexpr std::chrono::milliseconds heapTrimDelay{500};

}  // namespace

RealTime HeapTrimmer::runIfDue(RealTime now) noexcept {
  const std::uint64_t spell = heap_surplus::presentSpell();
  if (std::exchange(spell_, spell) != spell)
    trimAt_ = spell == 0 ? RealTime::max() : now + heapTrimDelay;
  if (now < trimAt_) return trimAt_;
  heap_surplus::forget();
  unblocker_.callSoon([]() noexcept { malloc_trim(0); });
  spell_ = 0;
  return trimAt_ = RealTime::max();
}

}  // namespace weft::detail
