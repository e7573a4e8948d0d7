#pragma once

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

class CoreShared;
class Fiber;

/// While one lives on a service thread, the fibers that the thread queues wake no carrier. On a
/// single CPU the carrier would otherwise preempt the thread for each of them in turn. The
/// scheduler defines it.
class WakeBatch {
 public:
  WakeBatch() noexcept;
  ~WakeBatch();
  WakeBatch(const WakeBatch&) = delete;
  WakeBatch& operator=(const WakeBatch&) = delete;

 private:
  friend class Scheduler;

  void sample(Fiber& fiber) noexcept;
  void send(Fiber& fiber, CoreShared& preferred) noexcept;

  unsigned queued_ = 0;
  CoreShared* lastTarget_ = nullptr;
  RealTime began_ = RealClock::now();
};

}  // namespace weft::detail
