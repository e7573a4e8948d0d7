#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "preemption.hpp"

namespace weft::detail {

/// The OS thread that runs a `Core`: its stacks, and what the kernel knows of it.
class Carrier {
 public:
  Carrier();

  /// Makes the calling thread this carrier. Call it before the thread runs any fiber.
  void attach() noexcept;
  /// Call it before that thread ends. Another may then attach.
  void detach() noexcept;
  /// The thread's own stack, on which it runs between fibers.
  [[nodiscard]] std::span<std::byte> systemStack() const noexcept { return systemStack_; }

  // Any thread may call these.

  /// The kernel's id for the thread, or zero until it has begun.
  [[nodiscard]] pid_t osThread() const noexcept { return osThread_.load(); }
  /// Valid once `osThread` is not zero.
  [[nodiscard]] clockid_t cpuClock() const noexcept { return cpuClock_; }
  [[nodiscard]] std::chrono::nanoseconds cpuTime() const noexcept;
  /// Whether the thread is on a CPU or waits for one. Empty if /proc cannot be read.
  [[nodiscard]] std::optional<bool> wantsCpu() const noexcept;

  [[nodiscard]] PreemptionTimer& preemptionTimer() const noexcept { return preemptionTimer_; }

 private:
  friend struct DebuggerLayout;

  using SignalStack = std::array<std::byte, std::size_t{64} << 10>;

  // `attach` writes these two.
  std::atomic<pid_t> osThread_{0};
  std::atomic<clockid_t> cpuClock_{};
  mutable PreemptionTimer preemptionTimer_;
  std::span<std::byte> systemStack_;
  std::unique_ptr<SignalStack> signalStack_;
};

}  // namespace weft::detail
