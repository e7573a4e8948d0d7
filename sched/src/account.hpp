#pragma once

#include <atomic>
#include <chrono>
#include <weft/priority.hpp>

#include "timer.hpp"

namespace weft::detail {

class Tenant;

inline constexpr std::size_t priorityCount = 3;

/// Where the carrier time of a task, and of the threads that it starts, is counted. Those threads
/// keep it alive, and it keeps its tenant alive.
class Account {
 public:
  using Time = std::chrono::nanoseconds;

  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;

  virtual void retainAccount() noexcept = 0;
  virtual void releaseAccount() noexcept = 0;

  [[nodiscard]] Priority priority() const noexcept { return priority_; }
  [[nodiscard]] Time used() const noexcept { return used_.load(); }

 protected:
  Account(Tenant& tenant, Priority priority) noexcept : tenant_(tenant), priority_(priority) {}
  ~Account() = default;

  /// Before any of its threads starts. Once they have used that much, `alarm` is armed to expire.
  void setLimit(Time limit, Timer& alarm) noexcept {
    limit_ = limit;
    alarm_.store(&alarm);
  }

  /// False if there was none, or its alarm has been or is being armed.
  bool removeLimit() noexcept { return alarm_.exchange(nullptr) != nullptr; }

 private:
  friend class FairShares;

  Tenant& tenant_;
  Priority priority_;
  Time limit_ = Time::max();
  std::atomic<Time> used_{};            // Written under the lock of `FairShares`.
  std::atomic<Timer*> alarm_{nullptr};  // Taken by whoever arms or removes it.
};

}  // namespace weft::detail
