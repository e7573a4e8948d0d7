#pragma once

// A non-blocking socket whose calls park.
//
// A descriptor's number is reused as soon as it is closed, so a call that had read the number and
// not yet reached the kernel could hit another connection. Each call therefore holds the descriptor
// open while it is in the kernel or in a batch, and the last one out does the real close. A parked
// thread holds nothing, so the peer sees the end at once even if that thread cannot run.

#include <atomic>
#include <cerrno>
#include <span>
#include <weft/semaphore.hpp>

#include "descriptor.hpp"
#include "readiness.hpp"
#include "socket_address.hpp"

namespace weft::detail {

class Poller;

class Socket {
 public:
  /// `address` is the peer's, or a listener's own.
  Socket(Descriptor descriptor, const SocketAddress& address);
  ~Socket() { close(); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  /// A new TCP socket with TCP_NODELAY, which a listener passes on to the sockets it accepts.
  static Descriptor openTcp(int family) noexcept;

  /// For messages. Takes null.
  static std::string describe(const Socket* socket);

  [[nodiscard]] const SocketAddress& address() const noexcept { return address_; }
  [[nodiscard]] int descriptor() const noexcept { return closed() ? -1 : descriptor_; }
  [[nodiscard]] Semaphore& writeTurn() noexcept { return writeTurn_; }
  void close() noexcept;

  // These return a count or the negated error number. Those with a deadline throw `Cancelled`.

  long receive(std::span<char> buffer, Deadline deadline);
  long sendSome(std::string_view data, Deadline deadline);
  long shutdownWrite() noexcept;

  /// Returns `call(descriptor)`, with the descriptor held open meanwhile.
  template <class Call>
  long withDescriptor(Call call) noexcept {
    if (!beginCall()) return -EBADF;
    const long result = call(descriptor_);
    endCall();
    return result;
  }

  /// Repeats `call(descriptor)` for as long as it gives -EAGAIN, and parks in between.
  template <class Call>
  long whenReady(Direction direction, Deadline deadline, Call call) {
    for (bool lastTry = false;;) {
      const std::uint64_t seen = readiness_->edges(direction);
      const long result = withDescriptor(call);
      if (result != -EAGAIN) return result;
      if (lastTry) return -ETIMEDOUT;
      // After a timeout it tries once more: the edge may have been waiting for a busy poller.
      const long waited = awaitEdge(direction, seen, deadline);
      lastTry = waited == -ETIMEDOUT;
      if (waited != 0 && !lastTry) return waited;
    }
  }

 private:
  static constexpr std::uint32_t closedBit = 1U << 31;

  [[nodiscard]] bool closed() const noexcept { return (calls_.load() & closedBit) != 0; }
  bool beginCall() noexcept;
  void endCall() noexcept;
  long awaitEdge(Direction direction, std::uint64_t seen, Deadline deadline);
  long joinPoller() noexcept;

  Readiness::Handle readiness_;
  int descriptor_;
  std::atomic<std::uint32_t> calls_{0};   // How many hold the descriptor open, and `closedBit`.
  std::atomic<Poller*> poller_{nullptr};  // Set by the first call that has to wait.
  // The count of read edges at which a reader last emptied it. Relaxed: a stale value costs a call.
  std::atomic<std::uint64_t> drainedAt_{0};
  Semaphore writeTurn_{1};
  SocketAddress address_;
};

}  // namespace weft::detail
