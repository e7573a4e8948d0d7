// How a pool starts and ends its own threads.

#include <utility>
#include <weft/detail/error_report.hpp>
#include <weft/with_timeout.hpp>

#include "pool_core.hpp"
#include "runtime/src/task/cancel_each.hpp"
#include "runtime/src/task/task.hpp"
#include "sched/src/fiber/inheritance.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

constexpr const char* poolThreadName = "resource-pool";

}  // namespace

/// Works for all of the pool's callers, so it has nothing of the thread that happened to start it:
/// no tenant, quota or inherited value.
class PoolThread final : public Task, public ListLinks<PoolThread> {
 public:
  /// A maker has the slot that it fills.
  template <class Body>
  static PoolThread& create(PoolCore& pool, PoolCore::OwnedSlot slot, Body body) {
    const StackChoice stack{Scheduler::instance().settings().stackSize};
    return Completion::create<PoolThread>(recipeFor<void>(std::move(body)), poolThreadName, stack,
                                          pool.shared_from_this(), std::move(slot));
  }

  PoolThread(std::string name, StackChoice stack, std::shared_ptr<PoolCore> pool,
             PoolCore::OwnedSlot slot) noexcept
      : Task(std::move(name), stack, HasReader::no),
        pool_(std::move(pool)),
        slot_(std::move(slot)) {
    shareAccount(nullptr);
    locals().inheritance().clear();
  }

  /// Unlocks `held`, which is the pool's lock.
  void start(UniqueLock& held) noexcept WEFT_RELEASE(held) {
    pool_->lock_.assertHeld();
    pool_->threads_.pushBack(*this);
    ++pool_->threadCount_;
    held.unlock();
    Scheduler::start(*this, Placement::last);
  }

 private:
  // This runs however the thread ends, also if it never got a stack.
  void beforeEndIsKnown() noexcept override {
    if (slot_) {
      std::exception_ptr error = failure();
      setFailure(nullptr);
      setCancelled(cancellation().value_or(CancelReason::shutdown));  // It has no result to report.
      pool_->endMaking(std::move(slot_), std::move(error));
    }
    std::shared_ptr<PoolCore> pool = std::move(pool_);
    const LockGuard held(pool->lock_);
    pool->threads_.remove(*this);
    --pool->threadCount_;
    if (pool->keeper_ == this) {  // It has been cut short. The next change plans anew.
      pool->keeper_ = nullptr;
      pool->upkeepAt_ = {};
    }
    // The user's functions must not outlive the handle because of this reference.
    if (!pool->handleGone_) pool.reset();
  }

  std::shared_ptr<PoolCore> pool_;
  PoolCore::OwnedSlot slot_;
};

bool PoolCore::lacksMaker() const noexcept {
  return !closed_ && slotCount_ < options_.size && (requestWithoutMaker() || lacksSpare());
}

void PoolCore::startThreads() noexcept {
  while (!lifecycle::inForkedChild()) {
    UniqueLock held(lock_);
    if (!lacksThread()) return;
    const bool maker = lacksMaker();
    held.unlock();
    std::exception_ptr failure;
    try {
      if (maker) {
        startMaker();
      } else {
        startKeeper();
      }
      continue;
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    {
      Wakeups wakeups;
      const LockGuard again(lock_);
      if (lacksMaker()) fail(requestWithoutMaker(), failure, wakeups);
    }
    if (failure) return reportError(poolThreadName, failure);
  }
}

void PoolCore::startMaker() {
  auto owned = std::make_unique<PoolSlot>();
  PoolSlot& slot = *owned;
  PoolThread& maker = PoolThread::create(*this, std::move(owned), [this, &slot] {
    slot.resource = withTimeout(options_.makeTimeout, make_);
  });
  UnusedGuard unused(maker);
  UniqueLock held(lock_);
  if (!lacksMaker()) return;  // Another thread was first.
  ++slotCount_;
  ++makingCount_;
  slot.generation = generation_;
  slot.madeFor = requestWithoutMaker();
  if (slot.madeFor) {
    slot.madeFor->making = &slot;
    makerless_.remove(*slot.madeFor);
  }
  maker.start(held);
  unused.dismiss();
}

void PoolCore::startKeeper() {
  PoolThread& keeper = PoolThread::create(*this, nullptr, [this] { keep(); });
  UnusedGuard unused(keeper);
  UniqueLock held(lock_);
  if (!lacksKeeper()) return;
  keeper_ = &keeper;
  keeper.start(held);
  unused.dismiss();
}

// Moves the failure to `request`, unless that is null.
void PoolCore::fail(PoolRequest* request, std::exception_ptr& failure, Wakeups& wakeups) noexcept {
  backOff(wakeups);
  if (!request) return;
  request->failure = std::exchange(failure, nullptr);
  dequeue(*request, wakeups);
}

// A failure goes only to the caller for whom the making began. Later ones get a try of their own.
void PoolCore::endMaking(OwnedSlot slot, std::exception_ptr failure) noexcept {
  const bool made = slot->resource != nullptr;
  bool unheard = false;
  {
    Wakeups wakeups;
    const LockGuard held(lock_);
    --makingCount_;
    PoolRequest* request = std::exchange(slot->madeFor, nullptr);
    if (request) {
      request->making = nullptr;
      makerless_.pushFront(*request);  // It stays there if the pool has been cleared meanwhile.
    }
    if (made) {
      retryAt_.reset();
      retryDelay_ = {};
      if (options_.maxLifetime) slot->endOfLife = *options_.maxLifetime;
      place(slot, request, true, wakeups);
    } else {
      --slotCount_;
      fail(request, failure, wakeups);
      unheard = failure && !closed_;
    }
  }
  if (made && slot) return destroy(std::move(slot));
  startThreads();
  if (unheard) reportError(poolThreadName, failure);
}

// The user's functions may refer to things that go with the pool, so it waits for its threads.
void PoolCore::close() noexcept {
  if (lifecycle::inForkedChild()) return;
  const Uncancellable threadsMayUseTheCallersStack;
  leaveDormantPools();
  UniqueLock held(lock_);
  closed_ = true;
  held.unlock();
  failWaiting(nullptr);
  held.lock();
  // A keeper that sleeps now will call no function of the user's. To wait for it in an exit would
  // let all virtual threads run on into destroyed statics.
  const PoolThread* harmless =
      lifecycle::onExitingThread() && !sleepingKeeper_.empty() ? keeper_ : nullptr;
  cancelEach(threads_, threadCount_, CancelReason::shutdown, held);
  const FiberHead* caller =
      lifecycle::onExitingThread() ? lifecycle::exitingFiber() : Fiber::current();
  for (PoolThread* thread = threads_.front(); thread;) {
    if (thread == caller || thread == harmless) {
      thread = IntrusiveList<PoolThread>::next(*thread);
      continue;
    }
    {
      const CompletionRef ending = thread->share();
      held.unlock();
      ending->waitFor({});
    }
    held.lock();
    thread = threads_.front();
  }
  handleGone_ = true;
  held.unlock();
  clear();
}

}  // namespace weft::detail
