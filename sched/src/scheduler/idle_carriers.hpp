#pragma once

// The sleep handshake. Its invariant: while a fiber that could be stolen is queued and some carrier
// sleeps, some carrier is searching or about to.
//
//   whoever queues a fiber:  push; FENCE; if a carrier sleeps and none searches, wake one
//   a carrier with no work:  count itself asleep; stop searching; FENCE; look at every queue again
//   a searcher that found:   stop searching; FENCE; if more is queued, do as one who queued it
//
// With the fences, either the pusher sees the sleeper or the sleeper sees the fiber.
//
// A waker first claims a sleeper and only then counts it as searching. The other order does not
// work: a second pusher would trust the count while the first, finding no sleeper, backs out. The
// price is that `searching_` may be too low for a moment, which costs a needless wake-up at worst.

#include <atomic>
#include <vector>

#include "carrier_io.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/base/race_window.hpp"

namespace weft::detail {

class IdleCarriers {
 public:
  /// `capacity` includes all the spares that there may be. `inUse` bounds the indexes of those that
  /// run.
  IdleCarriers(std::size_t capacity, const std::atomic<std::size_t>& inUse)
      : sleepers_(capacity), inUse_(inUse) {}

  /// Call it for each carrier, before it first runs.
  void setIo(std::size_t carrier, CarrierIo& io) noexcept { sleepers_[carrier].io = &io; }

  // Any thread may call these.

  /// Call it after queueing a fiber that any carrier may run. If a carrier must be woken,
  /// `preferred` is tried first.
  void notifyWorkAvailable(std::size_t preferred) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `prepareToSleep`.
    raceWindow();
    if (needsNotification()) wakeOne(preferred);
  }

  /// Call it after giving a carrier something that only it can do.
  void notifyCarrier(std::size_t carrier) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `prepareToSleep`.
    wake(carrier);
  }

  [[nodiscard]] bool needsNotification() const noexcept {
    return sleeping_.load() > 0 && searching_.load() <= 0;
  }

  [[nodiscard]] bool asleep(std::size_t carrier) const noexcept {
    return sleepers_[carrier].asleep.load();
  }

  /// Whether some carrier is running fibers, and so may soon have work to share. A hint.
  [[nodiscard]] bool anyBusy() const noexcept {
    return sleeping_.load() + searching_.load() < members_.load();
  }

  /// Whether some carrier sleeps or searches. A hint.
  [[nodiscard]] bool anyIdle() const noexcept { return sleeping_.load() + searching_.load() > 0; }

  // A carrier may call these only for itself.

  /// A carrier takes part between these two. It must be neither searching nor asleep at either.
  void join() noexcept { members_.fetch_add(1); }
  void leave() noexcept { members_.fetch_sub(1); }

  void startSearching() noexcept { searching_.fetch_add(1); }

  void stopSearching() noexcept {
    searching_.fetch_sub(1);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `notifyWorkAvailable`.
  }

  /// Counts a searching carrier as asleep. The caller must look for work once more, call `sleep` if
  /// there is none, and then call `leaveIdle` either way.
  void prepareToSleep(std::size_t carrier) noexcept {
    sleeping_.fetch_add(1);
    raceWindow();
    sleepers_[carrier].asleep.store(true);
    stopSearching();
  }

  void sleep(std::size_t carrier) noexcept {
    sleepers_[carrier].io->sleep(sleepers_[carrier].asleep);
  }

  /// Counts the carrier as searching again, unless a waker has already done so.
  void leaveIdle(std::size_t carrier) noexcept { tryUnpark(sleepers_[carrier]); }

 private:
  struct alignas(cacheLine) Sleeper {
    std::atomic<bool> asleep{false};  // Set by the carrier, cleared by whoever wakes it.
    CarrierIo* io = nullptr;
  };

  bool tryUnpark(Sleeper& sleeper) noexcept {
    if (!sleeper.asleep.load() || !sleeper.asleep.exchange(false)) return false;
    raceWindow();
    searching_.fetch_add(1);
    sleeping_.fetch_sub(1);
    return true;
  }

  bool wake(std::size_t carrier) noexcept {
    if (!tryUnpark(sleepers_[carrier])) return false;
    sleepers_[carrier].io->interrupt();
    return true;
  }

  [[gnu::noinline]] void wakeOne(std::size_t preferred) noexcept {
    const std::size_t count = inUse_.load();
    for (std::size_t i = 0; i < count; ++i) {
      if (wake((preferred + i) % count)) return;
    }
  }

  std::vector<Sleeper> sleepers_;
  const std::atomic<std::size_t>& inUse_;
  std::atomic<int> members_{0};
  // Written when a carrier runs out of work or gets some, and only read while all are busy.
  alignas(cacheLine) std::atomic<int> sleeping_{0};
  std::atomic<int> searching_{0};
};

}  // namespace weft::detail
