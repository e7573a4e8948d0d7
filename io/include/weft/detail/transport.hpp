#pragma once

#include <atomic>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <weft/semaphore.hpp>

namespace weft::detail {

class Socket;

/// What a socket or a stream refers to: a socket itself, or a protocol on top of one. Any threads
/// may call it at the same time. The calls with a deadline throw `Cancelled`.
class WEFT_API Transport {
 public:
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  [[nodiscard]] virtual Socket& socket() noexcept = 0;
  virtual void close() noexcept = 0;

  /// At least one byte, or 0 at the end of the stream or on an error.
  virtual std::size_t receive(std::span<char> buffer, Deadline deadline,
                              std::error_code& error) = 0;
  /// The caller must hold `writePermit`. Adds to `sent` what it has taken of `parts`, however it
  /// ends.
  virtual std::error_code send(std::span<const std::string_view> parts, Deadline deadline,
                               std::size_t& sent) = 0;
  virtual std::error_code shutdownWrite(Deadline deadline) = 0;
  /// Whether it is open and a `receive` would have to wait. The caller must hold `writePermit`.
  virtual bool isQuiet() = 0;
  /// Whether a `receive` may have something to return that is no longer in the kernel's socket.
  virtual bool holdsInput() { return false; }

  [[nodiscard]] Semaphore& writePermit() noexcept { return writePermit_; }

  /// Guarded by `writePermit`. Whether the last write ended before all of it had been taken.
  bool writeUnfinished = false;
  /// Set by any thread that calls `Stream::shutdownWrite`.
  std::atomic<bool> writeShutDown{false};

 protected:
  Transport() = default;
  ~Transport() = default;

 private:
  Semaphore writePermit_{1};
};

/// False on a carrier that runs no other thread meanwhile: in a stop callback, or under
/// `NoParking`.
WEFT_API bool mayWaitForVirtualThreads() noexcept;

/// Reads and drops the little that has come, so that closing the socket does not reset it.
WEFT_API void discardLastRecords(Socket& socket) noexcept;

/// Which of the bytes that were written must be safe from a reset.
enum class AtRisk : bool { unsent, unacknowledged };

/// If there are such bytes, has the kernel ignore further data while it delivers them. That goes on
/// after the socket is closed, and after the process has ended.
WEFT_API void ignoreLaterRecords(Socket& socket, AtRisk bytes) noexcept;

/// Holds a permit, if one came by the deadline.
class Permit {
 public:
  Permit(Semaphore& semaphore, Deadline deadline)
      : semaphore_(semaphore), held_(semaphore.tryAcquireFor(deadline)) {}
  ~Permit() {
    if (held_) semaphore_.release();
  }
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;

  explicit operator bool() const noexcept { return held_; }

 private:
  Semaphore& semaphore_;
  bool held_;
};

}  // namespace weft::detail
