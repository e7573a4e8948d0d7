#pragma once

// Further carriers, which stand in while others are held: blocked in the kernel, or in a
// computation that cannot be preempted. tests/models/spare_carriers.pml has the protocol.
//
//   absent --(monitor starts a thread)--> active <--(monitor)-- standby
//   active --(itself, if more are active than are wanted)--> standby
//   standby --(itself, after two seconds)--> leaving --> absent
//
// There is no hand-off. An active spare steals, adopts stuck carriers' queues and sleeps as any
// carrier does. Only it fills its own queue, apart from fibers that are pinned to it, so it can
// retire as soon as it has none of those and has passed the rest on. Its `Core` is never freed.
//
// A spare has no descriptors. Its fibers' sockets and timers go with the ordinary carriers'.

#include <atomic>
#include <memory>
#include <vector>

namespace weft::detail {

class CoreShared;
class Scheduler;

class SpareCarriers {
 public:
  /// Beyond the capacity, to stand in for a carrier on which a fiber has called `exit`.
  static constexpr std::size_t keptForExit = 1;

  SpareCarriers(Scheduler& scheduler, std::size_t capacity);
  ~SpareCarriers();

  // Only the monitor calls these.

  /// Says how many carriers are held, spares among them. If `workWaits`, activates spares up to
  /// that number. Wakes the surplus ones, so that they retire.
  void adjust(std::size_t held, bool workWaits) noexcept;

  /// Whether the last `adjust` needed a spare and could not have one.
  [[nodiscard]] bool exhausted() const noexcept { return exhausted_ || capacity_ == 0; }

  // Any thread may call these.

  [[nodiscard]] std::size_t active() const noexcept { return active_.load(); }
  [[nodiscard]] bool anySurplus() const noexcept { return active() > wanted_.load(); }
  /// Whether over half of them are in use. The carriers may all be waiting for a lock of libc's
  /// that a preempted fiber holds, so from then on such fibers run first, and no more are
  /// preempted.
  [[nodiscard]] bool scarce() const noexcept { return 2 * active() > capacity_; }
  /// How many OS threads have been started for spares.
  [[nodiscard]] std::uint64_t threadsStarted() const noexcept { return threadsStarted_.load(); }
  /// Whether the carrier is an ordinary one or an active spare.
  [[nodiscard]] bool inService(const CoreShared& core) const noexcept;

  /// For a spare on its system stack, with no fiber pinned to it. If it returns true, the spare
  /// must pass its queue on and leave its loop.
  [[nodiscard]] bool tryRetire() noexcept;

 private:
  struct Spare;

  bool activateOne() noexcept;
  bool startThread(Spare& spare) noexcept;
  void serve(Spare& spare) noexcept;

  Scheduler& scheduler_;
  std::size_t capacity_;
  std::vector<std::unique_ptr<Spare>> spares_;  // Each is set once, before its core is published.
  std::atomic<std::size_t> active_{0};          // The monitor adds, and a retiring spare subtracts.
  std::atomic<std::size_t> wanted_{0};          // The monitor writes it.
  std::atomic<std::uint64_t> threadsStarted_{0};
  bool exhausted_ = false;
};

}  // namespace weft::detail
