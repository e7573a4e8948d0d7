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
// price is that `searching` may be too low for a moment, which costs a needless wake-up at worst.
//
// Carriers are in groups of about eight, each with its own counts, and the above is about one
// group. So a carrier neither looks at all others nor shares a counter with them. A group in which
// nobody is idle calls for help, and while that call stands, either no carrier sleeps or some
// searcher is bound to see it:
//
//   whoever queues a fiber:  ...; if the group has no idle carrier and no call: call; wake anybody
//   a searcher that stops:   ...; for each call: if that group has no work: withdraw; look again
//   a searcher that found:   ...; if a call still stands, wake anybody
//
// With one group there are no calls. tests/models/ has a model of each half.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>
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
      : groupSize_(std::max(minGroupSize, (capacity - 1) / maxGroups + 1)),
        sleepers_(capacity),
        inUse_(inUse) {
    for (std::size_t i = 0; i < capacity; ++i)
      sleepers_[i].group = static_cast<std::uint8_t>(i / groupSize_);
  }

  [[nodiscard]] std::size_t groupOf(std::size_t carrier) const noexcept {
    return sleepers_[carrier].group;
  }
  /// The group's carriers that are in use have the indexes from the one up to the other.
  [[nodiscard]] std::size_t firstOf(std::size_t group) const noexcept { return group * groupSize_; }
  [[nodiscard]] std::size_t endOf(std::size_t group) const noexcept {
    return std::min(firstOf(group + 1), inUse_.load());
  }
  /// A bit for each group that calls for help.
  [[nodiscard]] std::uint64_t calls() const noexcept { return calls_.load(); }
  /// How often a call has been made. It and its withdrawal are the only writes that all groups see.
  [[nodiscard]] std::uint64_t callsMade() const noexcept { return callsMade_.load(); }

  /// Call it for each carrier, before it first runs.
  void setIo(std::size_t carrier, CarrierIo& io) noexcept { sleepers_[carrier].io = &io; }

  // Any thread may call these.

  /// Call it after queueing a fiber that any carrier may run. If a carrier must be woken,
  /// `preferred` is tried first.
  void notifyWorkAvailable(std::size_t preferred) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `prepareToSleep`.
    raceWindow();
    const Group& group = countsOf(preferred);
    if (group.searching.load() > 0) return;
    if (group.sleeping.load() > 0 || inUse_.load() > groupSize_) wakeOneOrCall(preferred);
  }

  /// Call it after giving a carrier something that only it can do.
  void notifyCarrier(std::size_t carrier) noexcept {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `prepareToSleep`.
    wake(carrier);
  }

  [[nodiscard]] bool asleep(std::size_t carrier) const noexcept {
    return sleepers_[carrier].asleep.load();
  }

  /// Whether some carrier that this one may steal from is running fibers. A hint.
  [[nodiscard]] bool anyBusyNear(std::size_t carrier) const noexcept {
    const Group& group = countsOf(carrier);
    return group.idle() < group.members.load() || calls() != 0;
  }

  /// Whether this carrier, which must be busy, is the only such one in its group. A hint.
  [[nodiscard]] bool allOthersIdle(std::size_t carrier) const noexcept {
    const Group& group = countsOf(carrier);
    return group.idle() + 1 >= group.members.load();
  }

  /// Whether some carrier sleeps or searches. A hint.
  [[nodiscard]] bool anyIdle() const noexcept {
    return std::ranges::any_of(groupsInUse(), [](const Group& group) { return group.idle() > 0; });
  }

  // A carrier may call these only for itself.

  /// A carrier takes part between these two. It must be neither searching nor asleep at either.
  void join(std::size_t carrier) noexcept { countsOf(carrier).members.fetch_add(1); }
  void leave(std::size_t carrier) noexcept { countsOf(carrier).members.fetch_sub(1); }

  void startSearching(std::size_t carrier) noexcept { countsOf(carrier).searching.fetch_add(1); }

  void stopSearching(std::size_t carrier) noexcept {
    countsOf(carrier).searching.fetch_sub(1);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `notifyWorkAvailable`.
  }

  /// Whether a searcher that has found work may have to wake another for the rest, since others
  /// sent no notifications while it searched.
  [[nodiscard]] bool mayOweNotification(std::size_t carrier) const noexcept {
    const Group& group = countsOf(carrier);
    return group.searching.load() <= 0 && (group.sleeping.load() > 0 || inUse_.load() > groupSize_);
  }

  /// For such a searcher, if there is more work.
  void passSearchOn(std::size_t carrier) noexcept {
    notifyWorkAvailable(carrier);
    if (calls() != 0) wakeAnybody(carrier);
  }

  /// Withdraws the calls of the groups for which `hasWork` is false. Returns whether any is left.
  template <class HasWork>
  [[nodiscard]] bool anyNeedsHelp(HasWork hasWork) noexcept {
    for (std::uint64_t left = calls(); left != 0; left &= left - 1) {
      const auto group = static_cast<std::size_t>(std::countr_zero(left));
      if (hasWork(group)) return true;
      calls_.fetch_and(~bitOf(group));
      std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `notifyWorkAvailable`.
      if (!hasWork(group)) continue;
      calls_.fetch_or(bitOf(group));
      return true;
    }
    return false;
  }

  /// Counts a searching carrier as asleep. The caller must look for work once more, call `sleep` if
  /// there is none, and then call `leaveIdle` either way.
  void prepareToSleep(std::size_t carrier) noexcept {
    countsOf(carrier).sleeping.fetch_add(1);
    raceWindow();
    sleepers_[carrier].asleep.store(true);
    stopSearching(carrier);
  }

  void sleep(std::size_t carrier) noexcept {
    sleepers_[carrier].io->sleep(sleepers_[carrier].asleep);
  }

  /// Counts the carrier as searching again, unless a waker has already done so.
  void leaveIdle(std::size_t carrier) noexcept { tryUnpark(sleepers_[carrier]); }

 private:
  struct alignas(cacheLine) Sleeper {
    std::atomic<bool> asleep{false};  // Set by the carrier, cleared by whoever wakes it.
    std::uint8_t group = 0;
    CarrierIo* io = nullptr;
  };

  // Written when a carrier runs out of work or gets some, and only read while all are busy.
  struct alignas(cacheLine) Group {
    [[nodiscard]] int idle() const noexcept { return sleeping.load() + searching.load(); }

    std::atomic<int> members{0};
    std::atomic<int> sleeping{0};
    std::atomic<int> searching{0};
  };

  static constexpr std::size_t minGroupSize = 8;
  static constexpr std::size_t maxGroups = 64;

  static std::uint64_t bitOf(std::size_t group) noexcept { return std::uint64_t{1} << group; }
  [[nodiscard]] Group& countsOf(std::size_t carrier) noexcept { return groups_[groupOf(carrier)]; }
  [[nodiscard]] const Group& countsOf(std::size_t carrier) const noexcept {
    return groups_[groupOf(carrier)];
  }
  [[nodiscard]] std::span<const Group> groupsInUse() const noexcept {
    return std::span(groups_).first(groupOf(inUse_.load() - 1) + 1);
  }

  bool tryUnpark(Sleeper& sleeper) noexcept {
    if (!sleeper.asleep.load() || !sleeper.asleep.exchange(false)) return false;
    raceWindow();
    groups_[sleeper.group].searching.fetch_add(1);
    groups_[sleeper.group].sleeping.fetch_sub(1);
    return true;
  }

  bool wake(std::size_t carrier) noexcept {
    if (!tryUnpark(sleepers_[carrier])) return false;
    sleepers_[carrier].io->interrupt();
    return true;
  }

  // Returns whether the group has a searcher now, as far as can be told.
  bool wakeIn(std::size_t group, std::size_t preferred) noexcept {
    if (groups_[group].searching.load() > 0) return true;
    if (groups_[group].sleeping.load() <= 0) return false;
    if (groupOf(preferred) == group && wake(preferred)) return true;
    for (std::size_t i = firstOf(group), end = endOf(group); i < end; ++i) {
      if (wake(i)) return true;
    }
    return false;
  }

  void wakeAnybody(std::size_t near) noexcept {
    const std::size_t count = groupsInUse().size();
    for (std::size_t i = 0; i < count; ++i) {
      if (wakeIn((groupOf(near) + i) % count, near)) return;
    }
  }

  [[gnu::noinline]] void wakeOneOrCall(std::size_t preferred) noexcept {
    const std::size_t group = groupOf(preferred);
    if (wakeIn(group, preferred) || inUse_.load() <= groupSize_) return;
    if ((calls() & bitOf(group)) || (calls_.fetch_or(bitOf(group)) & bitOf(group))) return;
    callsMade_.fetch_add(1);
    wakeAnybody(preferred);
  }

  std::size_t groupSize_;
  std::vector<Sleeper> sleepers_;
  const std::atomic<std::size_t>& inUse_;
  std::array<Group, maxGroups> groups_;
  // Pushers set bits, and searchers clear them.
  alignas(cacheLine) std::atomic<std::uint64_t> calls_{0};
  std::atomic<std::uint64_t> callsMade_{0};
};

}  // namespace weft::detail
