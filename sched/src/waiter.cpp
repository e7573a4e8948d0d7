#include "waiter.hpp"

#include <weft/no_parking.hpp>

#include "scheduler.hpp"

namespace weft::detail {

[[gnu::noinline]] void RestingWaiter::moveToHeap(const void* awaited) noexcept {
  const Stack& stack = *own_.parker.fiber()->stack();
  if (awaited >= stack.bottom && awaited < stack.top()) return;
  const NoParking isArmed;  // The program may have an operator new that waits.
  if (auto* copy = new (std::nothrow) Waiter(own_)) {
    queued_ = copy;
    own_.parker.allowHibernation();
  }
}

[[gnu::noinline]] void thawClaimed(Parker& claimed) noexcept {
  if (Scheduler* scheduler = Scheduler::ifStarted())
    scheduler->hibernation().thaw(*claimed.fiber()->stack());
}

}  // namespace weft::detail
