#pragma once

// A non-blocking socket whose calls park. A parked thread does not hold the descriptor open, so
// after a close the peer sees the end at once even if that thread cannot run.

#include <variant>
#include <weft/detail/transport.hpp>
#include <weft/endpoint.hpp>

#include "io/src/base/shared_descriptor.hpp"
#include "io/src/driver/poller_affinity.hpp"
#include "io/src/driver/readiness.hpp"

namespace weft::detail {

class Socket final : public Transport {
 public:
  /// A connection's peer, or else its own address. A Unix socket has the listener's path.
  using Address = std::variant<Endpoint, std::string>;

  Socket(Descriptor descriptor, Address address);
  ~Socket();

  /// A TCP socket has TCP_NODELAY, which a listener passes on to the sockets it accepts.
  static Descriptor open(int family, int type) noexcept;
  static Endpoint localAddressOf(int socket) noexcept;

  /// For messages. Takes null.
  static std::string describe(Transport* transport);

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_.number(); }

  Socket& socket() noexcept override { return *this; }
  void close() noexcept override;
  std::size_t receive(std::span<char> buffer, Deadline deadline, std::error_code& error) override;
  std::error_code send(std::span<const std::string_view> parts, Deadline deadline,
                       std::size_t& sent) override;
  std::error_code shutdownWrite(Deadline deadline) override;
  bool isQuiet() noexcept override;

  /// Has the observer told when there is something to read. False, and does nothing, if there may
  /// be something already. The runtime must have started. See `Readiness::observe`.
  bool observeInput(ReadObserver& observer) noexcept;
  void forgetObserver() noexcept { readiness_->forgetObserver(); }

  // These return a result or the negated error number. Those with a deadline throw `Cancelled`.

  /// `peer` may be null.
  long accept(Endpoint* peer, Deadline deadline);

  /// Returns `call(descriptor)`, with the descriptor held open meanwhile.
  template <class Call>
  long withDescriptor(Call call) noexcept {
    return descriptor_.use(call);
  }

  /// Repeats `call(descriptor)` for as long as it gives -EAGAIN, and parks in between.
  template <class Call>
  long whenReady(Direction direction, Deadline deadline, Call call) {
    for (bool lastTry = false, woken = false;;) {
      const std::uint64_t seen = readiness_->edges(direction);
      const long result = withDescriptor(call);
      if (result != -EAGAIN) {
        if (woken) readiness_->passOn(direction);
        return result;
      }
      if (lastTry) return -ETIMEDOUT;
      // After a timeout it tries once more: the edge may have been waiting for a busy poller.
      const long waited = awaitEdge(direction, seen, deadline);
      woken = waited == 0;
      lastTry = waited == -ETIMEDOUT;
      if (!woken && !lastTry) return waited;
    }
  }

 private:
  long awaitEdge(Direction direction, std::uint64_t seen, Deadline deadline);
  /// Has a poller watch the socket, before a wait. Returns 0 or the negated error number.
  long watch() noexcept;
  long joinPoller(Poller& poller) noexcept;
  /// Whether the last read emptied it and no edge has come since, so that a read could only say
  /// EAGAIN. `edges` is the present count.
  [[nodiscard]] bool isDrained(std::uint64_t edges) const noexcept {
    return drainedAt_.load(std::memory_order_relaxed) == edges && readiness_->shortReadDrains();
  }

  Readiness::Handle readiness_;
  SharedDescriptor descriptor_;
  Poller* poller_ = nullptr;  // Set by the first call that has to wait.
  [[no_unique_address]] PollerAffinity affinity_{};
  std::atomic_flag choosingPoller_;  // Whoever sets it may use the two above.
  // The count of read edges at which a reader last emptied it. Relaxed: a stale value costs a call.
  std::atomic<std::uint64_t> drainedAt_{0};
  Address address_;
};

/// TSan takes a send to come before whatever follows a receive, but only if libc made the calls.
void noteSending() noexcept;
void noteReceived() noexcept;

}  // namespace weft::detail
