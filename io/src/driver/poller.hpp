#pragma once

#include <array>

#include "accept_ring.hpp"
#include "epoll_set.hpp"
#include "file_queue.hpp"
#include "sched/src/scheduler/carrier_io.hpp"

namespace weft::detail {

class CoreShared;
class ForeignDescriptor;

/// One carrier's I/O: the epoll set that it polls and sleeps in.
class alignas(cacheLine) Poller final : public CarrierIo {
 public:
  /// Without rings, `ring` and `files` are null.
  Poller(std::unique_ptr<Ring> ring, const WakeupEvent& unblocker, FileQueue* files);

  static Poller& of(const CoreShared& core) noexcept;
  /// Returns the poller of the caller's carrier, or any poller on an ordinary thread.
  static Poller& ofCaller() noexcept;

  [[nodiscard]] FileQueue* files() const noexcept { return files_; }

  /// Returns 0 or the negated error number. Closing the socket takes it out of the set.
  long add(int socket, Readiness& readiness) noexcept;
  /// Takes out a socket that stays open. Events that have not been collected are lost.
  void remove(int socket) noexcept;

  /// The `epoll_ctl` of `add`.
  long watchEdges(int operation, int socket, Readiness& readiness) noexcept;

  /// An epoll set takes a descriptor only once, and a program may poll one of Weft's own sockets.
  /// Such a wait goes into a second set inside the first, whose events cost more.
  enum class Set : bool { main, nested };
  /// Arms a descriptor that Weft does not own for one event, with `epoll_ctl`'s operation.
  long watchOnce(Set set, int operation, int descriptor, std::uint32_t events,
                 ForeignDescriptor& record) noexcept;
  /// While there is no interest, the carrier does not poll.
  void interestBegan() noexcept { interests_.fetch_add(1); }
  void interestEnded() noexcept { interests_.fetch_sub(1); }

  void poll() noexcept override;
  void sleep(const std::atomic<bool>& asleep) noexcept override;
  void interrupt() noexcept override { wakeup_.signal(); }
  void setStuck(bool stuck) noexcept override;

  // Only the unblocker may call these.

  [[nodiscard]] bool stuck() const noexcept { return stuck_.load(); }
  [[nodiscard]] int descriptor() const noexcept { return set_.descriptor(); }
  /// Polls on behalf of a stuck carrier. Returns how many waits that ended.
  std::size_t takeOver() noexcept;

  [[nodiscard]] AcceptRing& acceptRing() noexcept { return acceptRing_; }

 private:
  [[nodiscard]] bool ownedByCaller() const noexcept;
  std::size_t collect(EpollSet::Wait wait) noexcept WEFT_REQUIRES(collecting_);

  EpollSet set_;
  EpollSet nestedSet_;
  WakeupEvent wakeup_;
  const WakeupEvent& unblocker_;
  FileQueue* files_;
  AcceptRing acceptRing_;
  std::atomic<bool> stuck_{false};         // Written by the monitor.
  std::atomic<std::size_t> interests_{0};  // Open sockets and waits on other descriptors.
  AdaptiveLock collecting_;                // Held by the carrier also while it sleeps.
  std::array<epoll_event, 256> events_ WEFT_GUARDED_BY(collecting_){};
};

}  // namespace weft::detail
