#include "completion.hpp"

#include <system_error>
#include <weft/detail/error_report.hpp>

#include "reclaim_guard.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft {

TaskCancelled::TaskCancelled(CancelReason reason)
    : runtime_error(std::string("weft: the task was cancelled (") + toString(reason) + ")"),
      reason_(reason) {}

namespace detail {
namespace {

[[gnu::noinline]] void reportExpiry(std::string_view origin, CancelReason reason) noexcept {
  reportError(origin, std::make_exception_ptr(TaskCancelled(reason)));
}

}  // namespace

std::pair<task_memory::Block, Payload*> Completion::allocate(std::size_t size,
                                                             const Recipe& recipe) {
  std::size_t space =
      recipe.size + std::max(recipe.alignment, alignof(Completion)) - alignof(Completion);
  const task_memory::Block block = task_memory::allocate(size + space);
  void* where = static_cast<std::byte*>(block.memory) + size;
  try {
    return {block,
            recipe.build(std::align(recipe.alignment, recipe.size, where, space), recipe.source)};
  } catch (...) {
    task_memory::deallocate(block);
    throw;
  }
}

void Completion::destroyUnused() noexcept {
  disposeOfResult();
  static_cast<void>(references_.drop());
  release();
}

void Completion::release() noexcept {
  if (references_.drop() && !ReclaimGuard::deferFree(*this)) destroy();
}

[[gnu::flatten, gnu::noinline]] void Completion::destroy() noexcept {
  const task_memory::Block block{dynamic_cast<void*>(this), sizeClass_};
  this->~Completion();
  task_memory::deallocate(block);
}

bool Completion::ready() const noexcept {
  if (!(flags_.load() & ended)) return false;
  tsanAcquireIfUninstrumented(const_cast<std::atomic<std::uint8_t>*>(&flags_));
  return true;
}

bool Completion::waitFor(Deadline deadline) {
  if (ready() && !Parker::current().mustStop()) return true;
  if (!ready() && needsCaller()) {
    throw std::system_error(std::make_error_code(std::errc::resource_deadlock_would_occur),
                            "weft: \"" + std::string(origin()) + "\" waits for its own end");
  }
  const CompletionRef keepAlive = share();  // The handle may be destroyed while this is parked.
  Waiter waiter(Parker::enterWait());
  UniqueLock held(lock_);
  return ready() || waitIn(waiters_, waiter, held, reasonToWait(), deadline);
}

void Completion::enqueue(Waiter& waiter) noexcept {
  UniqueLock held(lock_);
  if (!ready()) return waiters_.pushBack(waiter);
  held.unlock();
  if (waiter.parker.claim(waiter.ticket)) waiter.parker.deliver(Placement::next);
}

// The analysis objects to the reference, which `leaveQueue` uses only under the lock.
void Completion::leave(Waiter& waiter) noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  leaveQueue(waiters_, waiter, lock_);
}

void Completion::join() {
  try {
    waitFor({});
  } catch (const Cancelled& cancelled) {
    const Uncancellable itMayUseTheCallersStack;
    requestCancel(cancelled.reason());
    waitFor({});
    throw;
  }
}

Payload& Completion::take() {
  join();
  if (flags_.fetch_or(taken) & taken) {
    throw std::logic_error("weft: Future::get was called twice; the first call took the result");
  }
  return outcome();
}

Payload& Completion::peek() {
  waitFor({});
  return outcome();
}

Payload& Completion::outcome() {
  markRead();
  if (error_) std::rethrow_exception(error_);
  if (cancelledBy_) throw TaskCancelled(*cancelledBy_);
  return *payload_;
}

void Completion::abandon() noexcept {
  tsanReleaseIfUninstrumented(&flags_);
  if (flags_.fetch_or(abandoned) & ended) disposeOfResult();
}

void Completion::observeEnd(EndObserver& observer) noexcept {
  UniqueLock held(lock_);
  if (!ready()) {
    observer.nextObserver_ = std::exchange(observers_, &observer);
    return;
  }
  held.unlock();
  observer.onEnd();
}

[[gnu::noinline]] std::uint8_t Completion::publish() noexcept {
  Wakeups wakeups;
  UniqueLock held(lock_);
  tsanReleaseIfUninstrumented(&flags_);
  const std::uint8_t before = flags_.fetch_or(ended);
  wakeups.claimAll(waiters_);
  EndObserver* observer = std::exchange(observers_, nullptr);
  held.unlock();
  while (observer) std::exchange(observer, observer->nextObserver_)->onEnd();
  return before;
}

// With no reader, a failure is reported before anyone can see the end.
void Completion::finish() noexcept {
  raceWindow();
  if (flags_.load() & abandoned) {
    disposeOfResult();
    if (references_.isLast() && !observers_) {  // Nobody can be looking.
      flags_.store(flags_.load() | ended, std::memory_order_release);
    } else {
      publish();
    }
  } else if (publish() & abandoned) {
    disposeOfResult();
  }
}

void Completion::disposeOfResult() noexcept {
  tsanAcquireIfUninstrumented(&flags_);
  const CancelState::Shield destructorsMayWait(Parker::current().cancelState());
  if (!(flags_.load() & (read | reportedElsewhere))) {
    if (error_) reportError(origin(), error_);
    if (hasExpired() && cancelledBy_) reportExpiry(origin(), *cancelledBy_);
  }
  if (error_) error_ = nullptr;
  payload_->~Payload();
}

}  // namespace detail
}  // namespace weft
