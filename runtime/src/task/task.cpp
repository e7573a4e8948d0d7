#include "task.hpp"

namespace weft::detail {

void Task::run() noexcept {
  // A cancellation that nobody asked of this thread was carried here from elsewhere, and is a
  // failure.
  auto endedBy = [this](CancelReason reason, bool askedFor) {
    askedFor ? setCancelled(reason) : setFailure(std::current_exception());
  };
  try {
    payload().run();
  } catch (const Cancelled& cancellation) {
    endedBy(cancellation.reason(), cancelled() || Parker::current().mustStop());
  } catch (const TaskCancelled& cancellation) {
    endedBy(cancellation.reason(), beingCancelled());
  } catch (...) {
    setFailure(std::current_exception());
  }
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
  locals().clear();
  beforeEndIsKnown();
  finish();
  locals().clear();  // The error handler and the result's destructor may have made more.
  afterEndIsKnown();
  locals().clear();
}

}  // namespace weft::detail
