#include "socket.hpp"

#include <netinet/tcp.h>

#include "poller.hpp"
#include "sched/src/lifecycle.hpp"

namespace weft::detail {
namespace {

// TSan takes a send to come before whatever follows a receive, but only if libc made the calls.
char bytesInFlight;

}  // namespace

Socket::Socket(Descriptor descriptor, const SocketAddress& address)
    : readiness_(Readiness::make()), descriptor_(descriptor.release()), address_(address) {}

Descriptor Socket::openTcp(int family) noexcept {
  Descriptor socket(systemCall(SYS_socket, family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!socket.error())
    systemCall(SYS_setsockopt, socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

std::string Socket::describe(const Socket* socket) {
  return socket ? socket->address_.toString() : "a socket that is not open";
}

bool Socket::beginCall() noexcept {
  for (std::uint32_t calls = calls_.load(); !(calls & closedBit);) {
    if (calls_.compare_exchange_weak(calls, calls + 1)) return true;
  }
  return false;
}

void Socket::endCall() noexcept {
  if (calls_.fetch_sub(1) != closedBit + 1) return;
  systemCall(SYS_close, descriptor_);
  if (Poller* poller = poller_.load()) poller->interestEnded();
}

void Socket::close() noexcept {
  if (!beginCall()) return;
  calls_.fetch_or(closedBit);
  tsanRelease(&bytesInFlight);
  endCall();
  if (!lifecycle::inForkedChild()) readiness_->notify(EPOLLHUP);
}

long Socket::joinPoller() noexcept {
  const long result = withDescriptor([this](int socket) {
    Poller& poller = Poller::ofCaller();
    Poller* none = nullptr;
    if (!poller_.compare_exchange_strong(none, &poller)) return 0L;
    const long added = poller.add(socket, *readiness_);
    if (added != 0) poller_.store(nullptr);
    return added;
  });
  // Another thread may be waiting in the belief that this had worked.
  if (result != 0) readiness_->notify(EPOLLIN | EPOLLOUT);
  return result;
}

long Socket::awaitEdge(Direction direction, std::uint64_t seen, Deadline deadline) {
  if (!poller_.load()) {
    if (const long joined = joinPoller(); joined != 0) return joined;
  }
  return readiness_->wait(direction, seen, deadline) ? 0 : -ETIMEDOUT;
}

long Socket::receive(std::span<char> buffer, Deadline deadline) {
  const std::size_t size = std::min(buffer.size(), Transfer::longest);
  bool first = true;
  const long result = whenReady(Direction::read, deadline, [&](int socket) -> long {
    if (size == 0) return 0;
    // If the last read emptied it and no edge has come since, the call could only say EAGAIN.
    const std::uint64_t edges = readiness_->edges(Direction::read);
    if (std::exchange(first, false) && drainedAt_.load(std::memory_order_relaxed) == edges &&
        readiness_->shortReadDrains()) {
      return -EAGAIN;
    }
    const long count = Poller::perform({Direction::read, socket, buffer.data(), size});
    if (count > 0 && static_cast<std::size_t>(count) < size) {
      drainedAt_.store(edges, std::memory_order_relaxed);
    }
    return count;
  });
  tsanAcquire(&bytesInFlight);
  return result;
}

long Socket::sendSome(std::string_view data, Deadline deadline) {
  tsanRelease(&bytesInFlight);
  return whenReady(Direction::write, deadline, [data](int socket) {
    return Poller::perform({Direction::write, socket, const_cast<char*>(data.data()),
                            std::min(data.size(), Transfer::longest)});
  });
}

long Socket::shutdownWrite() noexcept {
  tsanRelease(&bytesInFlight);
  return withDescriptor([](int socket) { return systemCall(SYS_shutdown, socket, SHUT_WR); });
}

}  // namespace weft::detail
