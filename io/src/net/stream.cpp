#include <sys/socket.h>

#include <weft/detail/elastic_buffer.hpp>
#include <weft/stream.hpp>

#include "sched/src/fiber/fiber.hpp"
#include "socket.hpp"

namespace weft {
namespace {

using namespace detail;
using Parts = std::span<const std::string_view>;

std::size_t receiveFrom(Transport* transport, ReadBuffer buffer, Deadline deadline,
                        std::error_code& error) {
  Parker::enterWait();
  if (transport) return transport->receive(buffer, deadline, error);
  error = errorOf(-EBADF);
  return 0;
}

std::error_code sendAll(Transport* transport, Parts parts, Deadline deadline, std::size_t& sent) {
  if (!transport) return errorOf(-EBADF);
  const Permit permit(transport->writePermit(), deadline);
  if (!permit) return errorOf(-ETIMEDOUT);
  transport->writeUnfinished = true;
  for (std::size_t begun = 0;; Parker::enterWait()) {
    const std::string_view rest = begun != 0 ? parts.front().substr(begun) : std::string_view();
    const std::size_t before = sent;
    if (const auto error = transport->send(begun != 0 ? Parts(&rest, 1) : parts, deadline, sent)) {
      return error;
    }
    for (begun += sent - before; !parts.empty() && begun >= parts.front().size();) {
      begun -= parts.front().size();
      parts = parts.subspan(1);
    }
    transport->writeUnfinished = !parts.empty();
    if (parts.empty()) return {};
    if (deadline.passed()) return errorOf(-ETIMEDOUT);
  }
}

std::size_t writeTo(Transport* transport, Parts parts, Deadline deadline, std::error_code& error) {
  std::size_t sent = 0;
  try {
    error = sendAll(transport, parts, deadline, sent);
  } catch (const Cancelled& cancelled) {
    throw WriteCancelled(cancelled.reason(), sent);
  }
  return sent;
}

[[noreturn]] void failToWrite(std::error_code error, Transport* transport, Parts parts,
                              std::size_t sent) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  throw WriteError(error,
                   "weft: write to " + Socket::describe(transport) + " after " +
                       std::to_string(sent) + " of " + std::to_string(size) + " bytes",
                   sent);
}

}  // namespace

bool detail::mayWaitForVirtualThreads() noexcept {
  return Parker::current().parks() || !CarrierHead::current();
}

void Stream::abort() noexcept {
  const auto own = socket();
  if (!own) return;
  const linger atOnce{1, 0};
  own->withDescriptor([&](int descriptor) {
    return systemCall(SYS_setsockopt, descriptor, SOL_SOCKET, SO_LINGER, &atOnce, sizeof atOnce);
  });
  own->close();
}

bool Stream::isReusable() const noexcept try {
  const auto own = transport();
  if (!own || own->writeShutDown.load()) return false;
  const Uncancellable doesNotWait;
  const Permit permit(own->writePermit(), Clock::time_point());
  return permit && !own->writeUnfinished && own->isQuiet();
} catch (const std::exception&) {
  return false;
}

std::string Stream::describe() const { return Socket::describe(transport().get()); }

std::size_t Stream::read(ReadBuffer buffer, Deadline deadline, std::error_code& error) {
  return receiveFrom(transport().get(), buffer, deadline, error);
}

std::size_t Stream::read(ReadBuffer buffer, Deadline deadline) {
  const auto own = transport();
  std::error_code error;
  const std::size_t count = receiveFrom(own.get(), buffer, deadline, error);
  if (error) fail(error, "read from ", Socket::describe(own.get()));
  return count;
}

std::size_t Stream::readExact(ReadBuffer buffer, Deadline deadline, std::error_code& error) {
  const auto own = transport();
  std::size_t done = 0;
  try {
    do {
      const std::size_t count = receiveFrom(own.get(), buffer.subspan(done), deadline, error);
      if (count == 0 && !error && !buffer.empty()) error = IoError::unexpectedEnd;
      done += count;
    } while (!error && done < buffer.size());
  } catch (const Cancelled& cancelled) {
    throw ReadCancelled(cancelled.reason(), done);
  }
  return done;
}

std::size_t Stream::readExact(ReadBuffer buffer, Deadline deadline) {
  const auto own = transport();
  std::error_code error;
  const std::size_t done = readExact(buffer, deadline, error);
  if (!error) return done;
  throw ReadError(error,
                  "weft: read from " + Socket::describe(own.get()) + " after " +
                      std::to_string(done) + " of " + std::to_string(buffer.size()) + " bytes",
                  done);
}

std::size_t Stream::writeParts(Parts parts, Deadline deadline, std::error_code& error) {
  return writeTo(transport().get(), parts, deadline, error);
}

std::size_t Stream::writeParts(Parts parts, Deadline deadline) {
  const auto own = transport();
  std::error_code error;
  const std::size_t sent = writeTo(own.get(), parts, deadline, error);
  if (error) failToWrite(error, own.get(), parts, sent);
  return sent;
}

void Stream::shutdownWrite(Deadline deadline, std::error_code& error) {
  const auto own = transport();
  if (own) own->writeShutDown.store(true);
  error = own ? own->shutdownWrite(deadline) : errorOf(-EBADF);
}

void Stream::shutdownWrite(Deadline deadline) {
  const auto own = transport();
  std::error_code error;
  shutdownWrite(deadline, error);
  if (error) fail(error, "shut down writing to ", Socket::describe(own.get()));
}

std::size_t copy(Stream& from, Stream& to, Deadline deadline, std::error_code& error) {
  ElasticBuffer buffer;
  std::size_t copied = 0;
  try {
    for (std::string_view bytes; !(bytes = buffer.readFrom(from, deadline, error)).empty();) {
      copied += to.writeAll(bytes, deadline, error);
      if (!error && deadline.passed()) error = errorOf(-ETIMEDOUT);
      if (error) break;
    }
  } catch (const WriteCancelled& cancelled) {
    throw WriteCancelled(cancelled.reason(), copied + cancelled.bytesSent());
  } catch (const Cancelled& cancelled) {
    throw WriteCancelled(cancelled.reason(), copied);
  }
  return copied;
}

std::size_t copy(Stream& from, Stream& to, Deadline deadline) {
  const std::string what = "weft: copy from " + from.describe() + " to " + to.describe();
  std::error_code error;
  const std::size_t copied = copy(from, to, deadline, error);
  if (error) throw WriteError(error, what + " after " + std::to_string(copied) + " bytes", copied);
  return copied;
}

}  // namespace weft
