#pragma once

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

WEFT_FOR_HOOKS bool spinToTake(bool (*take)(void*) noexcept, void* lock) noexcept;

/// Calls `take` a few times, with growing pauses, for a lock that it has just failed to get.
/// Returns false if the caller should park instead. `take` must not wait.
template <class Take>
bool spinToTake(Take take) noexcept {
  return spinToTake([](void* each) noexcept { return (*static_cast<Take*>(each))(); }, &take);
}

}  // namespace weft::detail
