#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core_shared.hpp"
#include "fair_shares.hpp"
#include "idle_carriers.hpp"
#include "monitor.hpp"
#include "sched/src/fiber/hibernation.hpp"
#include "sched/src/fiber/reserve_stack.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/stack/stack_pool.hpp"
#include "sched/src/time/delay_scheduler.hpp"
#include "sched/src/time/wake_batch.hpp"
#include "scheduler_observer.hpp"
#include "scheduling_policy.hpp"
#include "spare_carriers.hpp"

namespace weft::detail {

class Core;

struct SchedulerSettings {
  std::size_t carriers;
  std::size_t maxSpareCarriers;
  std::uint32_t stackSize;

  bool migrate;
};

/// The process's carriers and what they share. Once published it is never destroyed.
class Scheduler {
 public:
  /// `io` has one entry for each carrier.
  Scheduler(const SchedulerSettings& settings, const std::vector<CarrierIo*>& io,
            SchedulerObserver& observer);
  ~Scheduler();

  /// Starts the runtime if need be. Throws if it cannot start, and in the child of a fork.
  static Scheduler& instance() {
    Scheduler* scheduler = ifStarted();
    return scheduler ? *scheduler : startAndGet();
  }

  /// Null before the start, and in the child of a fork.
  static Scheduler* ifStarted() noexcept {
    Scheduler* scheduler = published.load();
    tsanAcquireIfUninstrumented(&published);
    return scheduler;
  }

  void addThreads(ThreadGroup& threads);
  void publish() noexcept;
  static void forgetAfterFork() noexcept;

  /// Queues a new fiber. With `next` it runs ahead of older work, once its starter parks.
  static void start(Fiber& fiber, Placement placement) noexcept;
  /// Queues a new or runnable fiber, on the caller's carrier if it has one.
  static void enqueue(Fiber& fiber, Placement placement) noexcept;

  /// Queues a tenant's fiber. `home` is its `affinityOf`.
  void sendToTenant(Fiber& fiber, const CoreShared* home) noexcept;
  /// Queues a fiber that may run only on `home`.
  void sendAffine(Fiber& fiber, CoreShared& home) noexcept;
  /// Call it after queueing such a fiber.
  void notifyHome(const CoreShared& home) noexcept;

  /// Has each carrier stop at its next switch, until `resume`. For an exit.
  void beginStop() noexcept;
  void resume() noexcept;
  [[nodiscard]] const std::atomic<bool>& stopping() const noexcept { return stopping_; }
  /// Adds to `stopCount`. Call it when a carrier has stopped, or a spare has retired.
  void carrierStopped() noexcept;
  [[nodiscard]] std::uint32_t stopCount() const noexcept { return stopEvents_.load(); }
  void awaitStopAfter(std::uint32_t count, RealTime limit) const noexcept {
    futexWait(stopEvents_, count, limit);
  }

  /// How often fibers have been preempted, and how many of them have yet to run again.
  [[nodiscard]] std::uint64_t preemptions() const noexcept {
    return sum(&CoreShared::Counters::preemptions);
  }
  [[nodiscard]] std::uint64_t preemptedFibers() const noexcept {
    const std::uint64_t resumed = sum(&CoreShared::Counters::resumedAfterPreemption);
    return preemptions() - resumed;
  }

  [[nodiscard]] const SchedulerSettings& settings() const noexcept { return settings_; }
  /// The ordinary carriers have the indexes below this, and spares those that follow.
  [[nodiscard]] std::size_t carrierCount() const noexcept { return settings_.carriers; }
  /// No core from this index on has a fiber.
  [[nodiscard]] std::size_t coresInUse() const noexcept { return coresInUse_.load(); }
  /// No core from this index on has ever had one.
  [[nodiscard]] std::size_t coresMade() const noexcept {
    const std::size_t count = coresMade_.load();
    tsanAcquireIfUninstrumented(const_cast<std::atomic<std::size_t>*>(&coresMade_));
    return count;
  }
  [[nodiscard]] CoreShared& core(std::size_t index) const noexcept {
    return *shared_[index].load();
  }
  [[nodiscard]] SpareCarriers& spares() noexcept { return spares_; }
  [[nodiscard]] SchedulerObserver& observer() noexcept { return observer_; }
  [[nodiscard]] IdleCarriers& idle() noexcept { return idle_; }
  [[nodiscard]] DelayScheduler& delay() noexcept { return delay_; }
  [[nodiscard]] FairShares& shares() noexcept { return shares_; }
  [[nodiscard]] Monitor& monitor() noexcept { return monitor_; }

  [[nodiscard]] StackPool& stacks() noexcept { return stacks_; }
  [[nodiscard]] Hibernation& hibernation() noexcept { return hibernation_; }
  [[nodiscard]] ReserveStack& reserve() noexcept { return reserve_; }

  // Only the monitor calls these two, for `SpareCarriers`.
  void addCore(CoreShared& core) noexcept;
  void setCoresInUse(std::size_t count) noexcept {
    if (coresInUse() != count) coresInUse_.store(count);
  }

  /// Installs a policy, which must never be destroyed, or with null removes it.
  void setPolicy(SchedulingPolicy* policy) noexcept;
  /// Null unless a policy drives that carrier. Relaxed: the fibers that a policy concerns are
  /// started after it has been installed.
  [[nodiscard]] SchedulingPolicy* policyOf(const CoreShared& core) const noexcept {
    SchedulingPolicy* policy = policy_.load(std::memory_order_relaxed);
    return policy && core.index() == SchedulingPolicy::carrier ? policy : nullptr;
  }
  [[nodiscard]] bool hasPolicy() const noexcept { return policy_.load(std::memory_order_relaxed); }
  /// Tells the policy, if there is one, that some thread has run out of work.
  void notifyPolicy() noexcept {
    if (SchedulingPolicy* policy = policy_.load()) policy->reconsider();
  }

  /// The fibers that threads other than carriers have started.
  [[nodiscard]] std::uint64_t startsFromOutside() const noexcept {
    return startsFromOutside_.load();
  }

  /// The times that a fiber was queued for a stuck carrier, because it could run on no other.
  [[nodiscard]] std::uint64_t refusedMigrations() const noexcept {
    return refusedMigrations_.load();
  }

  /// The only carrier on which a fiber may run, or null if any will do.
  [[nodiscard]] CoreShared* affinityOf(const Fiber& fiber) const noexcept {
    if (hasPolicy()) [[unlikely]]
      return affinityUnderPolicy(fiber);
    return fiber.flags().pinned() || !settings_.migrate ? fiber.core() : nullptr;
  }

  /// The first ordinary carrier from `preferred` on that is not stuck, or `preferred` if all are.
  [[nodiscard]] CoreShared& responsiveCore(std::size_t preferred) noexcept;
  /// A carrier for a thread that has none, a different one each time.
  [[nodiscard]] CoreShared& someCore() noexcept;
  /// Whether a carrier has a fiber to run without stealing. Only that carrier may ask.
  [[nodiscard]] bool hasRunnable(CoreShared& own) const noexcept {
    return !own.queue().empty() || shares_.hasWorkFor(own.index());
  }
  /// Whether any fiber is queued that the carrier could run. Any thread may ask.
  [[nodiscard]] bool othersWaitFor(CoreShared& core) const noexcept {
    return core.queue().size() != 0 || shares_.hasWorkFor(core.index());
  }
  /// Whether there is work that the carrier must look after, in its group or in one that needs
  /// help.
  [[nodiscard]] bool anyWorkToShareBesides(const CoreShared& asker) noexcept;
  /// Whether a carrier of the asker's group is awake on another CPU than the asker's. A hint.
  [[nodiscard]] bool anyAwakeOnAnotherCpu(CoreShared& asker) noexcept;

 private:
  friend struct DebuggerLayout;

  static Scheduler& startAndGet();
  [[nodiscard]] bool anyWorkToShareIn(std::size_t group, const CoreShared& asker) const noexcept;
  [[nodiscard]] std::uint64_t sum(Counter CoreShared::Counters::*counter) const noexcept;
  [[nodiscard]] CoreShared* affinityUnderPolicy(const Fiber& fiber) const noexcept;
  void sendFromOutside(Fiber& fiber) noexcept;

  static std::atomic<Scheduler*> published;

  SchedulerSettings settings_;
  SchedulerObserver& observer_;
  std::vector<Carrier> carriers_;
  std::vector<std::unique_ptr<Core>> cores_;
  std::vector<std::atomic<CoreShared*>> shared_;  // Of each core that has been made, spares too.
  std::atomic<std::size_t> coresMade_{0};
  std::atomic<std::size_t> coresInUse_{0};
  std::atomic<bool> stopping_{false};         // `ExitPause` writes it.
  std::atomic<std::uint32_t> stopEvents_{0};  // Counts the calls of `carrierStopped`.
  std::atomic<SchedulingPolicy*> policy_{nullptr};
  IdleCarriers idle_;
  DelayScheduler delay_;
  Monitor monitor_;
  SpareCarriers spares_;
  alignas(cacheLine) FairShares shares_;

  StackPool stacks_;
  Hibernation hibernation_;
  ReserveStack reserve_;

  alignas(cacheLine) std::atomic<std::uint64_t> startsFromOutside_{0};
  std::atomic<std::uint64_t> refusedMigrations_{0};
};

}  // namespace weft::detail
