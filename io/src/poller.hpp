#pragma once

#include <array>

#include "call_batch.hpp"
#include "epoll_set.hpp"
#include "sched/src/carrier_io.hpp"

namespace weft::detail {

class Carrier;

/// One carrier's I/O: the edge-triggered set that it polls and sleeps in, and its batch.
class alignas(cacheLine) Poller final : public CarrierIo {
 public:
  Poller(std::unique_ptr<Ring> ring, const Doorbell& unblocker);

  static Poller& of(const Carrier& carrier) noexcept;

  /// Makes the call, in the calling fiber's carrier's batch if that is likely to have company.
  static long perform(const Transfer& transfer) noexcept;

  /// Returns 0 or the negated error number. Closing the socket takes it out of the set.
  long add(int socket, Readiness& readiness) noexcept;
  void socketClosed() noexcept { sockets_.fetch_sub(1); }

  bool flush() noexcept override;
  void poll() noexcept override;
  void sleep(const std::atomic<bool>& asleep) noexcept override;
  void interrupt() noexcept override { doorbell_.ring(); }
  void setStuck(bool stuck) noexcept override;

  // For the unblocker.

  [[nodiscard]] bool stuck() const noexcept { return stuck_.load(); }
  [[nodiscard]] int descriptor() const noexcept { return set_.descriptor(); }
  /// Flushes and polls in the carrier's place. Returns how many waits that ended.
  std::size_t takeOver() noexcept;

  [[nodiscard]] const CallBatch& batch() const noexcept { return batch_; }

 private:
  std::size_t collect(EpollSet::Wait wait) noexcept;
  void noteCompany(std::size_t woken) noexcept;

  EpollSet set_;
  Doorbell doorbell_;
  const Doorbell& unblocker_;
  CallBatch batch_;
  // The carrier's. Whether sockets have lately been ready several at a time. If not, the runnable
  // fibers have other business, and a call would wait behind them for nothing.
  bool hasCompany_ = false;
  std::atomic<bool> stuck_{false};       // Written by the ticker.
  std::atomic<std::size_t> sockets_{0};  // Written by those who add and close them.
  ShortLock collecting_;                 // Held by the carrier also while it sleeps.
  std::array<epoll_event, 256> events_{};
};

}  // namespace weft::detail
