#pragma once

#include <memory>
#include <string>
#include <vector>

#include "poller.hpp"
#include "sched/src/process/os_thread.hpp"
#include "unblocker.hpp"

namespace weft::detail {

enum class IoChoice { automatic, uring, epoll };

/// The process's I/O: a poller for each carrier and the unblocker, with rings for all or for none.
class Reactor {
 public:
  /// Throws `std::system_error`, also if `uring` is asked for and refused.
  Reactor(std::size_t carriers, IoChoice choice);

  [[nodiscard]] std::vector<CarrierIo*> carrierIo() const;
  void addThreads(ThreadGroup& threads);

  /// Empty if it uses io_uring.
  [[nodiscard]] const std::string& whyEpoll() const noexcept { return whyEpoll_; }
  [[nodiscard]] Unblocker& unblocker() const noexcept { return *unblocker_; }

 private:
  std::string whyEpoll_;
  WakeupEvent unblockerWakeup_;
  FileQueue files_{unblockerWakeup_};
  std::vector<std::unique_ptr<Poller>> pollers_;
  std::unique_ptr<Unblocker> unblocker_;
};

}  // namespace weft::detail
