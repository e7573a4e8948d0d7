#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "carrier.hpp"
#include "fair_shares.hpp"
#include "idle_carriers.hpp"
#include "monitor.hpp"
#include "reserve_stack.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/fiber/hibernation.hpp"
#include "sched/src/process/exit_watchdog.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/stack/stack_pool.hpp"
#include "sched/src/testclock/test_clock_driver.hpp"
#include "sched/src/time/delay_scheduler.hpp"

namespace weft::detail {

struct SchedulerSettings {
  std::size_t carriers;
  std::uint32_t stackSize;
  std::size_t maxBlockingThreads;
  bool migrate;
};

/// The process's carriers and what they share. Once published it is never destroyed.
class Scheduler {
 public:
  /// `io` has one entry for each carrier.
  Scheduler(const SchedulerSettings& settings, const std::vector<CarrierIo*>& io);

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
  /// Queues a fiber whose wait is over.
  static void resume(Fiber& fiber, Placement placement) noexcept;

  /// For a tenant's fiber. `home` is the carrier that it is tied to, or null.
  void sendToTenant(Fiber& fiber, const Carrier* home) noexcept;

  /// Stops each carrier at its next switch, and the blocking pool after the calls in progress.
  /// False if user code still runs at `limit`.
  bool stop(RealTime limit) noexcept;
  [[nodiscard]] bool stopping() const noexcept { return stopping_.load(); }
  void carrierStopped() noexcept;

  [[nodiscard]] const SchedulerSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] std::size_t carrierCount() const noexcept { return settings_.carriers; }
  [[nodiscard]] Carrier& carrier(std::size_t index) noexcept { return *carriers_[index]; }
  [[nodiscard]] IdleCarriers& idle() noexcept { return idle_; }
  [[nodiscard]] DelayScheduler& delay() noexcept { return delay_; }
  [[nodiscard]] FairShares& shares() noexcept { return shares_; }
  [[nodiscard]] Monitor& monitor() noexcept { return monitor_; }
  [[nodiscard]] TestClockDriver& simulation() noexcept { return simulation_; }
  [[nodiscard]] StackPool& stacks() noexcept { return stacks_; }
  [[nodiscard]] Hibernation& hibernation() noexcept { return hibernation_; }
  [[nodiscard]] ReserveStack& reserve() noexcept { return reserve_; }
  [[nodiscard]] BlockingPool& blockingPool() noexcept { return blockingPool_; }
  /// See long_wait.hpp.
  [[nodiscard]] BlockingPool& longWaits() noexcept { return longWaits_; }

  /// The fibers that threads other than carriers have started.
  [[nodiscard]] std::uint64_t startsFromOutside() const noexcept {
    return startsFromOutside_.load();
  }

  /// The only carrier on which a fiber may run, whatever the migration check would say, or null.
  [[nodiscard]] Carrier* tiedTo(const Fiber& fiber) noexcept {
    if (simulation_.active()) [[unlikely]] {
      return fiber.carrier_ ? fiber.carrier_ : &carrier(TestClockDriver::carrier);
    }
    return fiber.pinned() || !settings_.migrate ? fiber.carrier_ : nullptr;
  }

  /// The first carrier from `preferred` on that is not stuck, or `preferred` if all are.
  [[nodiscard]] Carrier& responsiveCarrier(std::size_t preferred) noexcept;
  /// A carrier for a thread that has none, a different one each time.
  [[nodiscard]] Carrier& someCarrier() noexcept;
  [[nodiscard]] bool anyWorkToShareBesides(const Carrier& asker) const noexcept;

 private:
  friend struct DebuggerLayout;

  static Scheduler& startAndGet();
  void pushFromOutside(Fiber& fiber) noexcept;
  void sendFromOutside(Fiber& fiber) noexcept;

  WEFT_FOR_HOOKS static std::atomic<Scheduler*> published;

  SchedulerSettings settings_;
  std::vector<std::unique_ptr<Carrier>> carriers_;
  std::atomic<bool> stopping_{false};              // Set by the exiting thread.
  std::atomic<std::uint32_t> stoppedCarriers_{0};  // Each carrier adds itself.
  TestClockDriver simulation_{*this};
  IdleCarriers idle_;
  DelayScheduler delay_;
  Monitor monitor_;
  alignas(cacheLine) FairShares shares_;
  ExitWatchdog exitWatchdog_;
  StackPool stacks_;
  Hibernation hibernation_;
  ReserveStack reserve_;
  BlockingPool blockingPool_;
  BlockingPool longWaits_;
  alignas(cacheLine) std::atomic<std::uint64_t> startsFromOutside_{0};
};

/// While one lives on a service thread, the fibers that the thread queues wake no carrier. On a
/// single core the carrier would otherwise preempt it for each of them in turn.
class WakeBatch {
 public:
  WakeBatch() noexcept;
  ~WakeBatch();
  WakeBatch(const WakeBatch&) = delete;
  WakeBatch& operator=(const WakeBatch&) = delete;

 private:
  friend class Scheduler;

  void sample(Fiber& fiber) noexcept;

  unsigned queued_ = 0;
  Carrier* lastTarget_ = nullptr;
  RealTime began_ = RealClock::now();
};

}  // namespace weft::detail
