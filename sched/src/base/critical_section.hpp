#pragma once

#include <weft/detail/carrier_head.hpp>

namespace weft::detail {

/// While one lives, the calling fiber is not preempted, and its hooked calls do not park. Code
/// needs one to use its carrier's state, or to hold a lock for which others would block their
/// carriers. It may switch on purpose: the depth belongs to the fiber, which resumes inside the
/// section.
///
/// The fences keep the compiler from moving that use out of the section.
class CriticalSection {
 public:
  [[gnu::always_inline]] CriticalSection() noexcept { enter(); }
  [[gnu::always_inline]] ~CriticalSection() { leave(); }
  CriticalSection(const CriticalSection&) = delete;
  CriticalSection& operator=(const CriticalSection&) = delete;

  [[gnu::always_inline]] static void enter() noexcept {
    ++weftThread.criticalDepth;
    asm volatile("" : : : "memory");
  }

  [[gnu::always_inline]] static void leave() noexcept {
    asm volatile("" : : : "memory");
    --weftThread.criticalDepth;
  }

  [[nodiscard]] static bool active() noexcept { return weftThread.criticalDepth != 0; }
  /// Whether the caller is sure to stay on its OS thread until it switches.
  [[nodiscard]] static bool staysPut() noexcept { return active() || !weftThread.fiber; }
};

}  // namespace weft::detail
