#pragma once

// Switches out a fiber that overruns its slice while others wait. docs/design/preemption.md has the
// reasons.
//
//   monitor:   sees a carrier make no switch for a tick; arms a timer on that carrier's CPU clock
//   kernel:    at its next tick on that carrier, signals it on the way back to user space
//   handler:   at an unsafe place, arms the timer again; otherwise diverts the fiber to a yield
//   fiber:     yields from its own stack, and later, on any carrier, returns from the signal
//
// The signal is the one that glibc keeps for `setuid`, which no program can block or handle.

#include <atomic>
#include <cstdint>

/// The tests'. If it gives more than zero, each carrier preempts whatever it runs 1, 2, 4 and 8
/// times that many nanoseconds after the last signal, in turn. The longer gaps let code advance
/// where a signal takes longer than the shortest. These signals may fail system calls with EINTR.
extern "C" [[gnu::weak, gnu::visibility("default")]] long weftPreemptionInterval() noexcept;

namespace weft::detail {

/// Installs the signal handler. Call it once, before any carrier runs.
void installPreemptionHandler() noexcept;

/// One carrier's preemption timer.
class PreemptionTimer {
 public:
  // Only that carrier calls these two.

  /// Does nothing unless `allowPreemption` has been called, or if the kernel refuses.
  void create() noexcept;
  void destroy() noexcept;

  [[nodiscard]] bool exists() const noexcept { return id_.load() >= 0; }

  /// See `weftPreemptionInterval`.
  [[nodiscard]] bool frequent() const noexcept { return testInterval_.load() > 0; }

  /// Asks for the fiber to be preempted that runs after the carrier's `switches`th switch. Any
  /// thread may call it. It is forgotten if that fiber has left by then.
  void request(std::uint64_t switches) noexcept;
  /// For the signal handler. Returns the number of the last request.
  [[nodiscard]] std::uint64_t fired() noexcept;

 private:
  std::atomic<int> id_{-1};                  // The kernel's.
  std::atomic<bool> armed_{false};           // Set by whoever arms it, and cleared by the handler.
  std::atomic<std::uint64_t> requested_{0};  // Written by whoever makes a request.
  std::atomic<long> testInterval_{0};        // Only its carrier writes it.
  std::atomic<unsigned> timesArmed_{0};      // Counted by whoever arms it, in the tests' mode.
};

}  // namespace weft::detail
