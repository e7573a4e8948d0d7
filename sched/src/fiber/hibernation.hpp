#pragma once

// Gives back the pages of a parked fiber's stack: those below its stack pointer, or if it allows
// that, all of them. Its live words then wait on the heap, and guard markers make any touch fault.
// Its thread context goes too, and so only while the program's variables there are unused. Another
// thread may still touch one, and the fault handler then brings all back.
//
// Whoever trims or freezes has the fiber to itself. The carrier does before it has published the
// fiber as parked, and another thread while it has taken that back (`Parker::blockResume`). Thawing
// is for the carrier that is about to run the fiber, and for a waker that has claimed it and has an
// item to hand over. That waker may come in the middle of a freeze, and then waits for the stack's
// lock.

#include <atomic>
#include <chrono>

#include "sched/src/stack/stack.hpp"

namespace weft::detail {

class Hibernation {
 public:
  /// A wait of this length is a long one.
  static constexpr std::chrono::seconds longRest{2};

  Hibernation() noexcept;

  /// For the carrier.
  void freezeNow(Fiber& fiber) noexcept;
  /// For any thread, and the stack's owner, which must not be freed meanwhile. It does nothing if
  /// that is not parked, or has run since `suspendSeq` was read.
  void trimOrHibernate(Stack& stack, Fiber& owner, std::uint64_t suspendSeq) noexcept;
  /// Does nothing unless it hibernates.
  void thaw(Stack& stack) noexcept;

  /// Whether any fault could be one of its making.
  [[nodiscard]] bool everTried() const noexcept { return everTried_.load(); }
  [[nodiscard]] std::size_t hibernating() const noexcept { return hibernating_.load(); }
  /// The times that `awaitsTrim` was cleared for a living owner.
  [[nodiscard]] std::uint64_t trims() const noexcept { return trims_.load(); }

 private:
  [[nodiscard]] bool restsOnItsOwn(const Stack& stack) const noexcept;
  bool freeze(Stack& stack) noexcept;

  std::uintptr_t endOfContexts_;

  std::atomic<bool> everTried_{false};
  std::atomic<std::size_t> hibernating_{0};
  std::atomic<std::uint64_t> trims_{0};
};

}  // namespace weft::detail
