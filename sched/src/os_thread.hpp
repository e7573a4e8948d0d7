#pragma once

#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

namespace weft::detail {

/// Starts a thread of Weft's own, which takes no asynchronous signals: those are the program's.
/// Throws `std::system_error` with the thread's name.
std::thread startOsThread(const std::string& name, std::function<void()> body);

/// For the child of a fork: if the calling thread is Weft's, gives it the program's signal mask.
void restoreProgramSignalMask() noexcept;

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
