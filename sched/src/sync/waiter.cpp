#include "waiter.hpp"

#include <new>

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

[[gnu::noinline]] void HibernatingWaiter::moveToHeap(const void* awaited) noexcept {
  const Stack& stack = *own_.parker.fiber()->stack();
  if (awaited >= stack.bottom && awaited < stack.top()) return;
  // The program's operator new might wait, and the caller may hold an AdaptiveLock.
  if (void* memory = std::malloc(sizeof(Waiter))) {
    copy_ = ::new (memory) Waiter(own_);
    own_.parker.allowHibernation();
  }
}

[[gnu::noinline]] void thawClaimed(Parker& claimed) noexcept {
  if (Scheduler* scheduler = Scheduler::ifStarted())
    scheduler->hibernation().thaw(*claimed.fiber()->stack());
}

}  // namespace weft::detail
