#include "task.hpp"

namespace weft::detail {

void Task::run() noexcept {
  try {
    payload().run();
  } catch (const Cancelled& cancellation) {
    // One that nobody asked of this thread was carried here from elsewhere, and is a failure.
    if (cancelled()) {
      setCancelled(cancellation.reason());
    } else {
      setFailure(std::current_exception());
    }
  } catch (...) {
    setFailure(std::current_exception());
  }
  end();
}

void Task::failToStart(std::exception_ptr error) noexcept {
  setFailure(std::move(error));
  end();
}

void Task::end() noexcept {
  const Uncancellable destructorsMayWait;
  payload().dropCallable();
  locals().clear();
  beforeEndIsKnown();
  finish();
  locals().clear();  // The error handler and the result's destructor may have made more.
  afterEndIsKnown();
  locals().clear();
}

}  // namespace weft::detail
