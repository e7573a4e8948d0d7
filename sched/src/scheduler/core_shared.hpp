#pragma once

#include <linux/membarrier.h>

#include <atomic>

#include "carrier.hpp"
#include "carrier_io.hpp"
#include "run_log.hpp"
#include "sched/src/base/counter.hpp"
#include "sched/src/queue/run_queue.hpp"

namespace weft::detail {

class Scheduler;

/// The part of a carrier's scheduling state that any thread may touch. Only the carrier itself
/// holds the rest, which is `Core`.
class alignas(cacheLine) CoreShared : public CarrierHead {
 public:
  /// What the carrier, the monitor and thieves tell each other. Relaxed order will do, except for
  /// `maintenanceDue`, which also carries the order to stop. The monitor has a fence after
  /// `highSwitchRate`.
  struct Activity {
    Counter switches;  ///< The carrier writes it.
    Counter slices;    ///< The carrier writes it.
    /// The carrier adds one before its last look for work, and one when it is up again.
    Counter sleeps;
    /// The time as `Stack::suspendSeq` has it. The monitor writes it, as does a waking carrier.
    std::atomic<std::uint64_t> time{0};
    std::atomic<int> cpu{-1};  ///< Where the carrier last searched for work. It writes it.
    std::atomic<RealTime> stuckSince{};       ///< The monitor writes it.
    std::atomic<bool> maintenanceDue{false};  ///< The monitor sets it, and the carrier clears it.
    /// The monitor sets it while the carrier's fibers run for microseconds at a time.
    std::atomic<bool> highSwitchRate{false};
    /// Steal back-off, in ticks. A thief sets it when the fibers that it stole ran too briefly to
    /// be worth moving. The monitor decrements it.
    std::atomic<std::uint8_t> stealBackOff{0};
    std::atomic<bool> stuck{false};  ///< The monitor sets it while one fiber keeps the carrier.
    std::atomic<bool> held{false};   ///< The monitor sets it while preemption will not end that.
  };

  /// Only the carrier writes these.
  struct Counters {
    Counter starts;
    Counter ends;
    Counter untrimmed;  ///< Stacks for which `awaitsTrim` was set, less those that ended with it.
    Counter steals;
    Counter searches;
    Counter victimsProbed;
    Counter migrations;
    Counter preemptions;
    Counter resumedAfterPreemption;
  };

  CoreShared(const CoreShared&) = delete;
  CoreShared& operator=(const CoreShared&) = delete;

  [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  [[nodiscard]] bool isSpare() const noexcept { return index_ != ordinaryIndex_; }
  /// For a spare, the ordinary carrier whose poller and timers its fibers use. Otherwise `index`.
  [[nodiscard]] std::size_t ordinaryIndex() const noexcept { return ordinaryIndex_; }
  /// For a spare: whether it has suspended fibers that can run nowhere else.
  [[nodiscard]] bool hasPinnedFibers() const noexcept { return pinnedFibers_.read() != 0; }
  [[nodiscard]] const Carrier& carrier() const noexcept { return carrier_; }
  [[nodiscard]] CarrierIo& io() const noexcept { return io_; }
  [[nodiscard]] RunQueue& queue() noexcept { return queue_; }
  [[nodiscard]] RunLog& runLog() noexcept { return runLog_; }
  [[nodiscard]] Activity& activity() noexcept { return activity_; }
  [[nodiscard]] Counters& counters() noexcept { return counters_; }

  /// Returns the running fiber, or null. The fiber may be freed at any moment, so hold a
  /// `ReclaimGuard` while using the pointer.
  [[nodiscard]] Fiber* peekRunning() const noexcept {
    return static_cast<Fiber*>(runningFiber.load());
  }

  /// Disables the fast-path switch on this carrier until the matching `enableFastPath`. Calls nest.
  void disableFastPath() noexcept { fastPathBans_.fetch_add(1); }
  void enableFastPath() noexcept { fastPathBans_.fetch_sub(1); }

  // The only carrier of a process takes from its queue without atomic operations, and tells nobody
  // of work. The monitor ends that for as long as there are spares:
  //
  //   carrier:  set `picking_`; read `alone_`; take; clear `picking_`
  //   monitor:  clear `alone_`; FENCE on every CPU; read `picking_`

  /// Returns false if the carrier may still be taking a fiber in that way. Ask again later.
  [[nodiscard]] bool admitThieves() noexcept {
    if (!mayBeAlone_) return true;
    if (alone_.exchange(false)) systemCall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    return !picking_.load();
  }
  void excludeThieves() noexcept {
    if (mayBeAlone_ && !alone_.load()) alone_.store(true);
  }

  void setTime(RealTime now) noexcept {
    const auto time = std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch());
    activity_.time.store(static_cast<std::uint64_t>(time.count()) << Stack::suspendTimeShift,
                         std::memory_order_relaxed);
  }

  [[nodiscard]] bool stuck() const noexcept {
    return activity_.stuck.load(std::memory_order_relaxed);
  }

  /// Whether the carrier's thread has called `exit`, and so will never run a fiber again.
  [[nodiscard]] bool abandoned() const noexcept { return abandoned_.load(); }
  /// Whether the carrier waits for `Scheduler::resume`.
  [[nodiscard]] bool stopped() const noexcept { return stopped_.load(); }

  /// How long one fiber has held the carrier, or zero unless it is stuck.
  [[nodiscard]] std::chrono::nanoseconds heldFor() const noexcept {
    const RealTime since = stuck() ? activity_.stuckSince.load() : RealTime::max();
    return std::max(RealClock::now(), since) - since;
  }

  /// Whether an idle carrier should come for some of this one's fibers. At a high switch rate the
  /// carrier gets to its LIFO slot long before another could wake up.
  [[nodiscard]] bool hasWorkToShare() const noexcept {
    if (!activity_.highSwitchRate.load(std::memory_order_relaxed))
      return queue_.surplus() != 0 || queue_.hasNext();
    return queue_.surplus() != 0 && !stealsBackedOff();
  }

 protected:
  /// `carriers` is the number of ordinary ones.
  CoreShared(Scheduler& scheduler, std::size_t index, std::size_t carriers, Carrier& carrier,
             CarrierIo& io) noexcept
      : mayBeAlone_(carriers == 1 && index == 0 &&
                    systemCall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0),
        alone_(mayBeAlone_),
        scheduler_(scheduler),
        carrier_(carrier),
        io_(io),
        index_(index),
        ordinaryIndex_(index % carriers) {}
  ~CoreShared() = default;

  [[nodiscard]] bool stealsBackedOff() const noexcept {
    return activity_.stealBackOff.load(std::memory_order_relaxed) != 0 &&
           activity_.highSwitchRate.load(std::memory_order_relaxed) &&
           queue_.surplus() <= maxQueuedDuringBackOff && activity_.sleeps.read() % 2 == 0;
  }

  bool mayBeAlone_;
  std::atomic<bool> alone_;
  std::atomic<bool> picking_{false};
  std::atomic<std::uint32_t> fastPathBans_{0};
  Activity activity_;
  Scheduler& scheduler_;
  Carrier& carrier_;
  CarrierIo& io_;
  std::size_t index_;
  std::size_t ordinaryIndex_;
  Counter pinnedFibers_;
  std::atomic<bool> stopped_{false};
  std::atomic<bool> abandoned_{false};
  alignas(cacheLine) Counters counters_;
  RunLog runLog_;
  RunQueue queue_;

 private:
  friend struct DebuggerLayout;

  // As many fibers as the carrier runs in a tenth of a tick.
  static constexpr std::size_t maxQueuedDuringBackOff = 512;
};

}  // namespace weft::detail
