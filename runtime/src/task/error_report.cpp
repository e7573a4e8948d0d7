#include <memory>
#include <weft/cancellation.hpp>
#include <weft/detail/error_report.hpp>
#include <weft/error_handler.hpp>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/fatal.hpp"

namespace weft {
namespace {

using namespace detail;
using SharedHandler = std::shared_ptr<const ErrorHandler>;

constinit AdaptiveLock handlerLock;

// Never destroyed: a static destructor may drop a failed future. The first call allocates, so
// call it before taking `handlerLock`, which guards the result.
SharedHandler& installedHandler() {
  static auto* const handler = new SharedHandler;
  return *handler;
}

void print(std::string_view subject, std::string_view threadName,
           const std::exception_ptr& error) noexcept {
  auto say = [&](std::string_view what) {
    writeDiagnostic(
        {subject, " \"", threadName.empty() ? "(unnamed)" : threadName, "\" failed: ", what});
  };
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    say(exception.what());
  } catch (const Cancelled&) {
    say("it threw Cancelled, but had not been cancelled");
  } catch (...) {
    say("an exception that is not a std::exception");
  }
}

}  // namespace

void setErrorHandler(ErrorHandler handler) {
  SharedHandler next = handler ? std::make_shared<const ErrorHandler>(std::move(handler)) : nullptr;
  SharedHandler& installed = installedHandler();
  const LockGuard held(handlerLock);
  installed.swap(next);
}

[[gnu::noinline]] void detail::reportError(std::string_view threadName,
                                           const std::exception_ptr& error) noexcept {
  const Uncancellable handlerMayWait;
  const ErrnoGuard keepErrno;
  std::exception_ptr handlerError;
  try {
    const SharedHandler& installed = installedHandler();
    UniqueLock held(handlerLock);
    const SharedHandler handler = installed;
    held.unlock();
    if (handler) return (*handler)(threadName, error);
  } catch (...) {
    handlerError = std::current_exception();
  }
  print("virtual thread", threadName, error);
  if (handlerError) print("the error handler for", threadName, handlerError);
}

}  // namespace weft
