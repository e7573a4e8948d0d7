#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "for_hooks.hpp"

namespace weft::detail {

/// Signals that a thread brings on itself, and profilers' ticks, must reach that very thread.
inline constexpr std::array synchronousSignals{SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTRAP,  SIGSYS,
                                               SIGABRT, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM};

/// Starts a thread of Weft's own, which takes no asynchronous signals: those are the program's.
/// Throws `std::system_error` with the thread's name.
std::thread startOsThread(const std::string& name, std::function<void()> body);

/// On a thread of Weft's, the mask that its child processes should have. Null on any other.
WEFT_FOR_HOOKS const sigset_t* programSignalMask() noexcept;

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
