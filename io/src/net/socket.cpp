#include "socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "io/src/driver/foreign_descriptor.hpp"
#include "io/src/driver/poller.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

char bytesInFlight;

constexpr int transferFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
// Below what one call moves at most, so that a short result says something about the socket.
constexpr std::size_t maxSocketTransfer = std::size_t{1} << 30;

// A wait makes no call on the set, so following every steal would cost more than it saves.
constexpr std::uint8_t waitsToFollow = 100;

// These belong to one connection that died in the queue, and not to the listener (accept(2)).
bool concernsOnlyThatPeer(long result) noexcept {
  switch (-result) {
    case ECONNABORTED:
    case EPROTO:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENOPROTOOPT:
      return true;
    default:
      return false;
  }
}

// Apart from the common path, whose frame stays small.
[[gnu::noinline]] long sendGathered(int socket, std::span<const std::string_view> parts) noexcept {
  std::array<iovec, 32> pieces{};
  const std::size_t count = std::min(parts.size(), pieces.size());
  for (std::size_t i = 0; i < count; ++i) {
    pieces[i] = {const_cast<char*>(parts[i].data()), parts[i].size()};
  }
  const msghdr message{nullptr, 0, pieces.data(), count, nullptr, 0, 0};
  return systemCall(SYS_sendmsg, socket, &message, transferFlags);
}

}  // namespace

void noteSending() noexcept { tsanRelease(&bytesInFlight); }

void noteReceived() noexcept { tsanAcquire(&bytesInFlight); }

Socket::Socket(Descriptor descriptor, Address address)
    : readiness_(Readiness::make()),
      descriptor_(std::move(descriptor)),
      address_(std::move(address)) {}

Socket::~Socket() {
  close();
  if (poller_) poller_->interestEnded();
}

Descriptor Socket::open(int family, int type) noexcept {
  Descriptor socket(systemCall(SYS_socket, family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!socket.error() && type == SOCK_STREAM && family != AF_UNIX) {
    systemCall(SYS_setsockopt, socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  return socket;
}

Endpoint Socket::localAddressOf(int socket) noexcept {
  Endpoint local;
  socklen_t size = Endpoint::capacity;
  systemCall(SYS_getsockname, socket, local.data(), &size);
  return local;
}

std::string Socket::describe(Transport* transport) {
  if (!transport) return "a socket that is not open";
  const Address& address = transport->socket().address_;
  const auto* path = std::get_if<std::string>(&address);
  if (!path) return std::get<Endpoint>(address).toString();
  return path->empty() ? "one of a pair of sockets" : *path;
}

void Socket::close() noexcept {
  noteSending();
  if (descriptor_.close() && !lifecycle::inForkedChild()) readiness_->notify(EPOLLHUP);
}

// A set reports whatever the socket is ready for when it joins, so a move loses no edge.
long Socket::joinPoller(Poller& poller) noexcept {
  return withDescriptor([&](int socket) {
    if (const long refused = poller.add(socket, *readiness_)) return refused;
    if (Poller* former = std::exchange(poller_, &poller)) former->remove(socket);
    return 0L;
  });
}

long Socket::watch() noexcept {
  if (choosingPoller_.test_and_set(std::memory_order_acquire)) return 0;
  long refused = 0;
  if (!poller_) {
    refused = joinPoller(Poller::ofCaller());
  } else if (Poller* better = affinity_.noteWait(*poller_, waitsToFollow)) {
    joinPoller(*better);  // If that fails, it stays where it is.
  }
  choosingPoller_.clear(std::memory_order_release);
  // Another thread may be waiting in the belief that this had worked.
  if (refused != 0) readiness_->notify(EPOLLIN | EPOLLOUT);
  return refused;
}

long Socket::awaitEdge(Direction direction, std::uint64_t seen, Deadline deadline) {
  Scheduler::instance();  // Until a socket has to wait, the program may still fork.
  if (const long refused = watch()) return refused;
  return readiness_->wait(direction, seen, deadline) ? 0 : -ETIMEDOUT;
}

bool Socket::observeInput(ReadObserver& observer) noexcept {
  const std::uint64_t seen = readiness_->edges(Direction::read);
  if (!isDrained(seen) && !isQuiet()) return false;
  return watch() == 0 && readiness_->observe(seen, observer);
}

long Socket::accept(Endpoint* peer, Deadline deadline) {
  return whenReady(Direction::read, deadline, [peer](int listener) {
    for (;;) {
      socklen_t size = Endpoint::capacity;
      const long result = systemCall(SYS_accept4, listener, peer ? peer->data() : nullptr, &size,
                                     SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (!concernsOnlyThatPeer(result)) return result;
    }
  });
}

std::size_t Socket::receive(std::span<char> buffer, Deadline deadline, std::error_code& error) {
  const std::size_t size = std::min(buffer.size(), maxSocketTransfer);
  bool first = true;
  const long result = whenReady(Direction::read, deadline, [&](int socket) -> long {
    if (size == 0) return 0;

    const std::uint64_t edges = readiness_->edges(Direction::read);
    if (std::exchange(first, false) && isDrained(edges)) {
      return -EAGAIN;
    }
    const long count = systemCall(SYS_recvfrom, socket, buffer.data(), size, transferFlags);
    // On a Unix socket, passed descriptors also cut a read short.
    const bool isTcp = std::holds_alternative<Endpoint>(address_);
    if (count > 0 && static_cast<std::size_t>(count) < size && isTcp) {
      drainedAt_.store(edges, std::memory_order_relaxed);
    }
    return count;
  });
  noteReceived();
  error = errorIfNegative(result);
  return error ? 0 : static_cast<std::size_t>(result);
}

std::error_code Socket::send(std::span<const std::string_view> parts, Deadline deadline,
                             std::size_t& sent) {
  noteSending();
  const long result = whenReady(Direction::write, deadline, [parts](int socket) {
    if (parts.size() != 1) return sendGathered(socket, parts);
    return systemCall(SYS_sendto, socket, parts[0].data(),
                      std::min(parts[0].size(), maxSocketTransfer), transferFlags);
  });
  sent += static_cast<std::size_t>(std::max(result, 0L));
  return errorIfNegative(result);
}

// A peek would clear the socket's pending error, which the next read should report.
bool Socket::isQuiet() noexcept {
  return withDescriptor([](int socket) -> long {
           return eventsNow(socket, POLLIN | POLLPRI | POLLRDHUP);
         }) == 0;
}

std::error_code Socket::shutdownWrite(Deadline /*deadline*/) {
  noteSending();
  return errorIfNegative(
      withDescriptor([](int socket) { return systemCall(SYS_shutdown, socket, SHUT_WR); }));
}

}  // namespace weft::detail
