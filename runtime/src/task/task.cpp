#include "task.hpp"

#include <cxxabi.h>

#include "sched/src/fiber/account.hpp"
#include "sched/src/glibc/thread_end.hpp"

namespace weft::detail {

// The handler of a forced unwind has no object, and UBSan would report its null reference.
__attribute__((no_sanitize("null"))) void Task::run() noexcept {
  // A cancellation that nobody asked of this thread was carried here from elsewhere, and is a
  // failure.
  auto endedBy = [this](CancelReason reason, bool askedFor) {
    if (!askedFor) return setFailure(std::current_exception());
    setCancelled(reason);
    if (reason == CancelReason::cpuQuota && account() && account()->overdrawnByEndedTask())
      markExpired();
  };
  try {
    payload().run();
  } catch (const Cancelled& cancellation) {
    endedBy(cancellation.reason(), cancelled() || Parker::current().mustStop());
  } catch (const TaskCancelled& cancellation) {
    endedBy(cancellation.reason(), beingCancelled());
  } catch (const abi::__forced_unwind&) {
    glibc::stopForcedUnwind();  // `pthread_exit` ends this task alone.
    setCancelled(CancelReason::requested);
  } catch (...) {
    setFailure(std::current_exception());
  }
  end();
}

void Task::endAfterThreadExit() noexcept {
  setCancelled(CancelReason::requested);
  end();
}

void Task::endCancelled() noexcept {
  setCancelled(*cancelReason());
  end();
}

void Task::failToStart(std::exception_ptr error) noexcept {
  setFailure(std::move(error));
  end();
}

[[gnu::flatten, gnu::noinline]] void Task::end() noexcept {
  const CancelState::Shield destructorsMayWait(Parker::current().cancelState());
  payload().dropCallable();
  // A task that its caller runs has no thread of its own to end.
  const bool hasThread = Fiber::current() == this;
  const auto destroyNewValues = [&] {
    if (!hasThread) return locals().clear();
    if (hasDestructors()) runDestructors();
  };
  if (hasThread) runDestructors();
  destroyNewValues();
  beforeEndIsKnown();
  finish();
  destroyNewValues();  // The error handler and the result's destructor may have made more.
  afterEndIsKnown();
  destroyNewValues();
}

}  // namespace weft::detail
