#pragma once

#include <atomic>
#include <functional>
#include <weft/recursive_mutex.hpp>

namespace weft {

class WEFT_API OnceFlag {
 public:
  constexpr OnceFlag() noexcept = default;

 private:
  template <class Fn>
  friend void callOnce(OnceFlag& flag, Fn&& fn);

  void callSlow(void (*call)(void*), void* fn);

  RecursiveMutex mutex_;
  bool calling_ = false;
  std::atomic<bool> done_{false};  // Set under the mutex.
};

/// Calls `fn` unless a call with this flag has returned. Other callers park meanwhile, as on a
/// mutex. If `fn` throws, the next caller tries. If it comes back to the same flag, that call
/// throws `std::errc::resource_deadlock_would_occur`.
template <class Fn>
void callOnce(OnceFlag& flag, Fn&& fn) {
  if (flag.done_.load()) return;
  auto call = [&] {
    std::invoke(std::forward<Fn>(fn));
    flag.done_.store(true);  // Here, where the user's TSan sees it.
  };
  flag.callSlow([](void* erased) { (*static_cast<decltype(call)*>(erased))(); }, &call);
}

}  // namespace weft
