// The eventfd is signalled when the list of ready calls stops being empty, and again after each
// drain that leaves some, for a loop that is edge-triggered. A drain resets it before it looks at
// the list.

#include <weft/completion_queue.hpp>
#include <weft/detail/error_report.hpp>

#include "io/src/driver/epoll_set.hpp"
#include "runtime/src/task/completion.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft {

using namespace detail;

class detail::CompletionQueueCore {
 public:
  struct Entry final : EndObserver, ListLinks<Entry> {
    Entry(CompletionQueueCore& owner, std::unique_ptr<Delivery> call) noexcept
        : queue(owner), delivery(std::move(call)) {}
    // With no delivery it has outlived its queue.
    void onEnd() noexcept override {
      if (delivery) {
        queue.makeReady(*this);
      } else {
        delete this;
      }
    }

    CompletionQueueCore& queue;
    std::unique_ptr<Delivery> delivery;
  };

  explicit CompletionQueueCore(std::size_t capacity) : freeCapacity_(capacity) {
    if (capacity == 0)
      throw std::invalid_argument("weft: a CompletionQueue's capacity must not be zero");
  }

  // The program may have forked since it made the queue, so the loop gets a new eventfd. With no
  // descriptor to spare it gets the first.
  [[nodiscard]] int descriptor() noexcept {
    const LockGuard held(lock_);
    const bool renewed = !std::exchange(watched_, true) && !wakeup_.renew();
    if (renewed && !ready_.empty()) wakeup_.signal();
    return wakeup_.descriptor();
  }

  bool tryReserve() noexcept {
    const LockGuard held(lock_);
    if (closed_ || freeCapacity_ == 0) return false;
    --freeCapacity_;
    return true;
  }

  // Parks until it has reserved capacity for one entry. Freed capacity goes straight to a waiter.
  bool reserve(Deadline deadline) {
    Waiter waiter(Parker::enterWait());
    UniqueLock held(lock_);
    if (closed_) return false;
    if (freeCapacity_ == 0)
      return waitIn(awaitingCapacity_, waiter, held, WaitReason::send, deadline) && waiter.served;
    --freeCapacity_;
    return true;
  }

  void releaseCapacity() noexcept {
    Wakeups wakeups;
    const LockGuard held(lock_);
    if (Waiter* waiter = wakeups.claimOne(awaitingCapacity_)) {
      waiter->served = true;
    } else {
      ++freeCapacity_;
    }
  }

  // The caller must hold a reservation. Returns false if the queue has been closed.
  bool add(std::unique_ptr<Entry> entry) noexcept {
    const CompletionRef source = entry->delivery->source();
    UniqueLock held(lock_);
    if (closed_) {
      held.unlock();
      const Uncancellable itMayUseTheCallersStack;
      source.cancel();
      if (source) source.join();
      return false;
    }
    Entry& added = *entry.release();
    pending_.pushBack(added);
    held.unlock();
    if (source) {
      source.get()->observeEnd(added);
    } else {
      makeReady(added);
    }
    return true;
  }

  std::unique_ptr<Entry> takeReady() noexcept {
    const LockGuard held(lock_);
    return std::unique_ptr<Entry>(ready_.popFront());
  }

  void beginDrain() const noexcept { wakeup_.reset(); }

  void endDrain() noexcept {
    const LockGuard held(lock_);
    if (!ready_.empty()) wakeup_.signal();
  }

  void close() noexcept {
    const Uncancellable theyMayUseTheCallersStack;
    std::vector<CompletionRef> working;
    std::vector<std::unique_ptr<Delivery>> callers;  // Of tasks that are destroying this queue.
    const std::size_t maxPending = refuseProducers();
    working.reserve(maxPending);
    callers.reserve(maxPending);
    {
      const LockGuard held(lock_);
      for (Entry* next = pending_.front(); next;) {
        Entry& entry = *std::exchange(next, Entries::next(*next));
        CompletionRef task = entry.delivery->source();
        if (task && !task.ready() && task->needsCaller()) {
          pending_.remove(entry);
          callers.push_back(std::move(entry.delivery));
        } else {
          working.push_back(std::move(task));
        }
      }
    }
    for (const CompletionRef& task : working) {
      if (task) task.get()->requestCancel(CancelReason::shutdown);
    }
    Waiter waiter(Parker::current());
    UniqueLock held(lock_);
    if (pending_.empty()) {
      held.unlock();
    } else {
      waitIn(closer_, waiter, held, WaitReason::join);
    }
    while (takeReady()) {
    }
  }

 private:
  using Entries = IntrusiveList<Entry>;

  // Returns the number of pending entries, which can only fall from now on.
  std::size_t refuseProducers() noexcept {
    Wakeups producers;
    const LockGuard held(lock_);
    closed_ = true;
    producers.claimAll(awaitingCapacity_);
    std::size_t count = 0;
    for (Entry* entry = pending_.front(); entry; entry = Entries::next(*entry)) ++count;
    return count;
  }

  // This signals under the lock, because after the unlock the queue may be gone.
  void makeReady(Entry& entry) noexcept {
    Wakeups wakeups;
    const LockGuard held(lock_);
    pending_.remove(entry);
    if (ready_.empty()) wakeup_.signal();
    ready_.pushBack(entry);
    if (pending_.empty()) wakeups.claimAll(closer_);
  }

  WakeupEvent wakeup_;
  AdaptiveLock lock_;
  std::size_t freeCapacity_ WEFT_GUARDED_BY(lock_);
  bool closed_ WEFT_GUARDED_BY(lock_) = false;
  bool watched_ WEFT_GUARDED_BY(lock_) = false;  // The loop has been given the descriptor.
  Entries pending_ WEFT_GUARDED_BY(lock_);
  Entries ready_ WEFT_GUARDED_BY(lock_);
  WaitQueue awaitingCapacity_ WEFT_GUARDED_BY(lock_);
  WaitQueue closer_ WEFT_GUARDED_BY(lock_);
};

CompletionQueue::CompletionQueue(std::size_t capacity)
    : core_(std::make_shared<CompletionQueueCore>(capacity)) {}

CompletionQueue::~CompletionQueue() {
  if (!lifecycle::inForkedChild()) core_->close();
}

int CompletionQueue::descriptor() const noexcept { return core_->descriptor(); }

// Each call works on its own reference, since a callback or another thread may destroy the queue.

void CompletionQueue::submitDelivery(std::unique_ptr<Delivery> delivery,
                                     const std::function<void()>& start) {
  const auto core = core_;
  auto entry = std::make_unique<CompletionQueueCore::Entry>(*core, std::move(delivery));
  if (!core->tryReserve())
    throw Rejected("weft: the completion queue is full; its loop has fallen behind");
  try {
    start();
  } catch (...) {
    core->releaseCapacity();
    throw;
  }
  core->add(std::move(entry));
}

bool CompletionQueue::postDelivery(std::unique_ptr<Delivery> delivery, Deadline deadline) {
  const auto core = core_;
  auto entry = std::make_unique<CompletionQueueCore::Entry>(*core, std::move(delivery));
  return core->reserve(deadline) && core->add(std::move(entry));
}

std::size_t CompletionQueue::drain(DrainLimits limits) noexcept {
  const auto core = core_;
  const Deadline end = limits.time;
  std::size_t calls = 0;
  core->beginDrain();
  while (const auto entry = core->takeReady()) {
    core->releaseCapacity();  // First, so that the callback can submit the next task.
    try {
      entry->delivery->deliver();
    } catch (...) {
      reportError("a completion queue's callback", std::current_exception());
    }
    if (++calls >= limits.count || end.passed()) break;
  }
  core->endDrain();
  return calls;
}

}  // namespace weft
