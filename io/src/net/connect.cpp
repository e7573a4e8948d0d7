// Several addresses are raced as in sections 4 and 5 of RFC 8305, "Happy Eyeballs". The attempts
// start one after another and go on side by side. The first to connect wins, and the rest are
// closed.

#include "connect.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>
#include <vector>

#include "io/src/driver/foreign_descriptor.hpp"
#include "sched/src/fiber/parker.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

// The RFC's recommended "Connection Attempt Delay", and the least that it allows.
constexpr std::chrono::nanoseconds maxAttemptDelay = std::chrono::milliseconds(250);
constexpr std::chrono::nanoseconds minAttemptDelay = std::chrono::milliseconds(10);

// Asking again tells how the first request stands.
long continueConnecting(int socket, const Endpoint& peer) noexcept {
  auto ask = [&] { return systemCall(SYS_connect, socket, peer.data(), peer.size()); };
  long result = ask();
  // On this machine's own addresses, the handshake is over by now.
  if (result == -EINPROGRESS) result = ask();
  if (result == -EINPROGRESS || result == -EALREADY) return -EAGAIN;
  if (result == -EAGAIN) return -EADDRNOTAVAIL;  // No local port; there is no edge to wait for.
  if (result != 0 && result != -EISCONN) return result;
  // With nothing listening on a local port, the kernel may pick that very port for this end, and
  // the socket then connects to itself.
  return Socket::localAddressOf(socket) == peer ? -ECONNREFUSED : 0;
}

std::shared_ptr<Socket> connectTo(const Endpoint& peer, Deadline deadline, std::error_code& error) {
  Descriptor descriptor = Socket::open(peer.family(), SOCK_STREAM);
  if ((error = descriptor.error())) return nullptr;
  auto socket = std::make_shared<Socket>(std::move(descriptor), peer);
  error = errorIfNegative(socket->whenReady(
      Direction::write, deadline, [&](int own) { return continueConnecting(own, peer); }));
  return error ? nullptr : socket;
}

// Alternates the address families, and keeps the order within each.
std::vector<Endpoint> interleaved(std::span<const Endpoint> peers) {
  std::vector<Endpoint> order(peers.begin(), peers.end());
  for (auto place = order.begin() + 1; place != order.end(); ++place) {
    const auto other = std::find_if(place, order.end(), [&](const Endpoint& peer) {
      return peer.family() != place[-1].family();
    });
    if (other == order.end()) break;
    std::rotate(place, other, other + 1);
  }
  return order;
}

class ConnectRace {
 public:
  ConnectRace(std::span<const Endpoint> peers, Deadline deadline)
      : peers_(interleaved(peers)), deadline_(deadline) {}

  std::shared_ptr<Socket> run(std::error_code& error) {
    for (error.clear(); !error;) {
      if (hasUntried() && nextStart_.passed()) startNext();
      if (auto winner = advanceAttempts()) return winner;
      if (hasUntried() && attempts_.empty()) continue;
      error = attempts_.empty() ? firstError_ : awaitProgress();
    }
    return nullptr;
  }

 private:
  struct Attempt {
    Descriptor socket;
    const Endpoint& peer;
  };

  [[nodiscard]] bool hasUntried() const noexcept { return started_ < peers_.size(); }

  // When time is short the delay shrinks, so that each address gets its chance.
  void startNext() {
    const Clock::time_point now = Clock::now();
    const Clock::time_point end = std::min(deadline_.when(), Parker::current().deadline().when());
    const auto share = (std::max(end, now) - now) / static_cast<long>(peers_.size() - started_);
    nextStart_ = Deadline::after(now, std::clamp(share, minAttemptDelay, maxAttemptDelay));
    const Endpoint& peer = peers_[started_++];
    attempts_.push_back({Socket::open(peer.family(), SOCK_STREAM), peer});
  }

  // Returns the socket of the first that has connected. A failure makes the next address due.
  std::shared_ptr<Socket> advanceAttempts() {
    for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
      Descriptor& socket = attempt->socket;
      const long result =
          socket.error() ? socket.get() : continueConnecting(socket.get(), attempt->peer);
      if (result == 0) return std::make_shared<Socket>(std::move(socket), attempt->peer);
      if (result == -EAGAIN) {
        ++attempt;
        continue;
      }
      if (!firstError_) firstError_ = errorOf(result);
      nextStart_ = Clock::time_point();
      attempt = attempts_.erase(attempt);
    }
    return nullptr;
  }

  // Parks until an attempt may have ended, the next is due, or the deadline has come.
  std::error_code awaitProgress() {
    if (deadline_.passed()) return errorOf(-ETIMEDOUT);
    std::vector<DescriptorWatch> watches;
    watches.reserve(attempts_.size());
    for (const Attempt& attempt : attempts_) watches.emplace_back(attempt.socket.get(), POLLOUT);
    const bool startsFirst = hasUntried() && nextStart_.when() < deadline_.when();
    const long result = DescriptorWatch::awaitAny(watches, startsFirst ? nextStart_ : deadline_);
    return errorOfWait(result == -ETIMEDOUT ? 0 : result);
  }

  const std::vector<Endpoint> peers_;
  const Deadline deadline_;
  std::size_t started_ = 0;
  Deadline nextStart_ = Clock::time_point();
  std::list<Attempt> attempts_;
  std::error_code firstError_;
};

}  // namespace

std::shared_ptr<Socket> connectToAny(std::span<const Endpoint> peers, Deadline deadline,
                                     std::error_code& error) {
  WEFT_ASSERT(!peers.empty());
  Scheduler::instance();  // A race needs it, and a `DescriptorWatch` does not start it.
  if (peers.size() == 1) return connectTo(peers.front(), deadline, error);
  return ConnectRace(peers, deadline).run(error);
}

}  // namespace weft::detail
