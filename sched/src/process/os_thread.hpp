#pragma once

#include <array>
#include <cerrno>
#include <csignal>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "sched/src/base/for_hooks.hpp"
#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Signals that a thread brings on itself, and profilers' ticks, must reach that very thread.
inline constexpr std::array synchronousSignals{SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP,  SIGSYS,
                                               SIGABRT, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM};

/// Starts a thread of Weft's own, which takes no asynchronous signals: those are the program's.
/// Throws `std::system_error` with the thread's name.
WEFT_FOR_HOOKS std::thread startOsThread(const std::string& name, std::function<void()> body);

/// The same for a thread that nobody joins. Detaching it afterwards would race with its end, and
/// with the end of the process, at which TSan would report it as leaked.
void startDetachedOsThread(const std::string& name, std::function<void()> body);

/// Whether Weft started the calling OS thread.
[[nodiscard]] bool onRuntimeThread() noexcept;

/// On a thread of Weft's, the mask that its child processes should have. Empty on any other.
WEFT_FOR_HOOKS std::optional<sigset_t> programSignalMask() noexcept;

/// Makes `mask` the running fiber's own mask, or with null the program's again. The thread goes on
/// blocking asynchronous signals.
void setFibersSignalMask(const sigset_t* mask) noexcept;
[[nodiscard]] bool isProgramsSignalMask(const sigset_t& mask) noexcept;

/// On a thread of Weft's, the mask that it has by itself, as the kernel keeps it.
WEFT_FOR_HOOKS std::uint64_t runtimeSignalMask() noexcept;

/// The same, with the running fiber's own mask added.
[[nodiscard]] std::uint64_t expectedSignalMask() noexcept;

/// Sets the calling thread's mask, unless `mask` is null, and returns the one before.
inline std::uint64_t exchangeSignalMask(const void* mask) noexcept {
  std::uint64_t before = 0;
  systemCall(SYS_rt_sigprocmask, SIG_SETMASK, mask, &before, sizeof before);
  return before;
}

constexpr std::uint64_t signalBit(int signal) noexcept { return std::uint64_t{1} << (signal - 1); }

/// Blocks or unblocks signals for the calling OS thread, and returns the mask before.
inline std::uint64_t changeSignalMask(int how, std::uint64_t signals) noexcept {
  std::uint64_t before = 0;
  systemCall(SYS_rt_sigprocmask, how, &signals, &before, sizeof before);
  return before;
}

/// What the kernel sends to a thread whose write fails with EPIPE or EFBIG.
inline constexpr std::uint64_t writeSignals = signalBit(SIGPIPE) | signalBit(SIGXFSZ);

/// Drops those of `writeSignals` that are pending for the calling thread. Returns one of them, or
/// zero if there was none.
inline int discardWriteSignals() noexcept {
  const timespec noTime{};
  for (int last = 0;;) {
    const long taken =
        systemCall(SYS_rt_sigtimedwait, &writeSignals, nullptr, &noTime, sizeof writeSignals);
    if (taken <= 0) return last;
    last = static_cast<int>(taken);
  }
}

/// Returns `write()`, which is a result or a negated error number, and drops its signal. It is for
/// a thread that writes for another, which must then take the signal itself.
template <class Write>
long withoutWriteSignals(Write write) noexcept {
  const std::uint64_t before = changeSignalMask(SIG_BLOCK, writeSignals);
  const long result = write();
  if (result == -EPIPE || result == -EFBIG) discardWriteSignals();
  exchangeSignalMask(&before);
  return result;
}

/// Threads that start all together or not at all.
class ThreadGroup {
 public:
  ThreadGroup() = default;
  /// Ends the threads before their bodies run, unless `release` was called.
  ~ThreadGroup();
  ThreadGroup(const ThreadGroup&) = delete;
  ThreadGroup& operator=(const ThreadGroup&) = delete;

  void add(const std::string& name, std::function<void()> body);
  /// Lets them all run, detached.
  void release() noexcept;

 private:
  std::promise<bool> decision_;
  std::shared_future<bool> proceed_ = decision_.get_future();
  std::vector<std::thread> threads_;
};

}  // namespace weft::detail
