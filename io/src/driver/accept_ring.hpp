#pragma once

// accept has no MSG_DONTWAIT, but a ring's accept never blocks the thread, and can be taken back.

#include <sys/socket.h>

#include <memory>
#include <optional>

#include "sched/src/queue/owner_check.hpp"

namespace weft::detail {

class Ring;

/// One carrier's way to accept from a blocking listener without waiting.
class AcceptRing {
 public:
  static constexpr unsigned ringEntries = 2;

  /// `ring` may be null.
  explicit AcceptRing(std::unique_ptr<Ring> ring) noexcept;
  ~AcceptRing();
  AcceptRing(const AcceptRing&) = delete;
  AcceptRing& operator=(const AcceptRing&) = delete;

  /// Returns the result or the negated error number, or nothing if the ring cannot be used. Only
  /// the owning carrier may call it.
  std::optional<long> tryAccept(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept;

 private:
  std::unique_ptr<Ring> ring_;
  bool usable_;
  OwnerCheck owner_;
};

}  // namespace weft::detail
