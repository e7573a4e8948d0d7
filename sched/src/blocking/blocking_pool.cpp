#include "blocking_pool.hpp"

#include "sched/src/base/thread_local.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto maxIdleTime = 2s;

// Each new thread starts further ones if they are still needed. That takes the cost off the
// carriers, and a burst of short jobs is over before it has made many threads.
constexpr std::size_t maxStarting = 4;

constinit BlockingPools* publishedPools = nullptr;

WEFT_THREAD_LOCAL const BlockingPool* ownPool = nullptr;

bool onThreadOf(const BlockingPool& pool) noexcept { return ownPool == &pool; }

}  // namespace

struct BlockingPool::IdleThread : ListLinks<IdleThread> {
  std::atomic<std::uint32_t> woken{0};  // Set under the pool's lock.
};

struct BlockingPool::BusyThread : ListLinks<BusyThread> {
  pid_t id = osThreadId();
};

BlockingPools& BlockingPools::instance() {
  Scheduler::instance();
  return *publishedPools;
}

void BlockingPools::publish() noexcept { publishedPools = this; }

void BlockingPool::run(BlockingJob& job) {
  Parker::enterWait();
  if (!submit(job)) {
    job.run();
    return;
  }
  try {
    await(job, {});
  } catch (const Cancelled&) {
    const Uncancellable jobUsesCallersStack;
    if (!withdraw(job)) await(job, {});
    throw;
  }
}

WaitOutcome BlockingPool::runOrWithdraw(BlockingJob& job, Deadline deadline) {
  if (!submit(job)) {
    job.run();
    return WaitOutcome::notified;
  }
  WaitOutcome outcome = WaitOutcome::timedOut;
  try {
    if (await(job, deadline)) return WaitOutcome::notified;
  } catch (const Cancelled&) {
    outcome = WaitOutcome::cancelled;
  }
  if (withdraw(job)) return outcome;
  const Uncancellable jobUsesCallersStack;
  await(job, {});
  return WaitOutcome::notified;
}

bool BlockingPool::runOrAbandon(const std::shared_ptr<BlockingJob>& job, Deadline deadline) {
  Parker::enterWait();
  job->self_ = job;
  if (!submit(*job)) {
    job->self_.reset();
    job->run();
    return true;
  }
  try {
    if (await(*job, deadline)) return true;
  } catch (const Cancelled&) {
    withdraw(*job);
    throw;
  }
  withdraw(*job);
  return false;
}

// Returns false if the caller must run the job itself. A pool thread that waited for the pool could
// deadlock it.
bool BlockingPool::submit(BlockingJob& job) noexcept {
  UniqueLock held(lock_);
  if (onThreadOf(*this)) return false;
  queue_.pushBack(job);
  ++queued_;
  if (IdleThread* thread = idle_.popFront()) {
    ++woken_;
    auto* word = &thread->woken;
    word->store(1);
    held.unlock();
    futexWake(word);
  } else if (needsThread()) {
    held.unlock();
    runOnSystemStack([this] { grow(); });
  }
  return true;
}

bool BlockingPool::await(BlockingJob& job, Deadline deadline) {
  Waiter waiter(Parker::current());
  UniqueLock held(lock_);
  if (!job.done_ && !waitIn(job.caller_, waiter, held, WaitReason::blocking, deadline))
    return false;
  if (job.refusal_) std::rethrow_exception(job.refusal_);
  return true;
}

bool BlockingPool::withdraw(BlockingJob& job) noexcept {
  const LockGuard held(lock_);
  if (!queue_.contains(job)) return false;
  queue_.remove(job);
  --queued_;
  job.self_.reset();  // The caller has another reference.
  return true;
}

bool BlockingPool::needsThread() const noexcept {
  return queued_ > starting_ + woken_ && threads_ < maxThreads_ && starting_ < maxStarting;
}

void BlockingPool::grow() noexcept {
  Wakeups refused;
  UniqueLock held(lock_);
  while (needsThread()) {
    ++threads_;
    ++starting_;
    held.unlock();
    try {
      startDetachedOsThread("weft-blocking", [this] { work(); });
      held.lock();
    } catch (const std::exception&) {
      held.lock();
      --starting_;
      if (--threads_ > 0) return;  // The others will get to the queue.
      for (; BlockingJob* job = queue_.popFront(); --queued_) {
        job->refusal_ = std::current_exception();
        job->done_ = true;
        job->self_.reset();  // Its caller has not withdrawn it, so has another reference.
        refused.claimAll(job->caller_);
      }
    }
  }
}

void BlockingPool::work() noexcept {
  ownPool = this;
  BusyThread self;
  UniqueLock held(lock_);
  --starting_;
  do {
    while (!queue_.empty()) runNext(self, held);
  } while (awaitJob(held));
  --threads_;
}

void BlockingPool::runNext(BusyThread& self, UniqueLock& held) noexcept {
  BlockingJob& job = *queue_.popFront();
  --queued_;
  ++running_;
  std::shared_ptr<BlockingJob> abandonable = std::move(job.self_);
  if (!abandonable) busy_.pushBack(self);
  const bool shortOfThreads = needsThread();
  held.unlock();

  if (shortOfThreads) grow();
  job.run();
  {
    Wakeups caller;
    held.lock();
    job.done_ = true;
    caller.claimAll(job.caller_);
    if (!abandonable) busy_.remove(self);

    // Before the caller resumes, so that the caller frees the job unless it has abandoned it.
    abandonable.reset();
    held.unlock();
  }
  held.lock();
  if (--running_ != 0) return;
  if (Scheduler* scheduler = Scheduler::ifStarted()) scheduler->notifyPolicy();
}

// Sleeps until a job is submitted. Returns false if the thread timed out, and should exit.
bool BlockingPool::awaitJob(UniqueLock& held) noexcept {
  IdleThread self;
  idle_.pushFront(self);
  held.unlock();
  const RealTime limit = RealClock::now() + maxIdleTime;
  while (self.woken.load() == 0 && RealClock::now() < limit) futexWait(self.woken, 0, limit);
  held.lock();
  if (self.woken.load() == 0) {
    idle_.remove(self);
    return false;
  }
  --woken_;
  return true;
}

std::span<const pid_t> BlockingPool::busyThreads(std::span<pid_t> room) noexcept {
  const LockGuard held(lock_);
  std::size_t count = 0;
  if (queued_ != 0 && starting_ + woken_ != 0) room[count++] = 0;
  for (BusyThread* each = busy_.front(); each && count < room.size(); each = each->listNext)
    room[count++] = each->id;
  return room.first(count);
}

std::size_t BlockingPool::queuedCount() noexcept {
  const LockGuard held(lock_);
  return queued_;
}

bool BlockingPool::hasJobs() noexcept {
  const LockGuard held(lock_);
  return queued_ + running_ != 0;
}

std::size_t BlockingPool::threadCount() noexcept {
  const LockGuard held(lock_);
  return threads_;
}

}  // namespace weft::detail
