#pragma once

#include <sys/socket.h>

#include <cstddef>

#include "readiness.hpp"

namespace weft::detail {

/// One send or receive that never waits.
struct Transfer {
  static constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  /// Below what one call moves at most, so that a short result says something about the socket.
  static constexpr std::size_t maxSize = std::size_t{1} << 30;

  /// Returns the bytes moved, or the negated error number.
  [[nodiscard]] long callDirectly() const noexcept {
    return systemCall(direction == Direction::read ? SYS_recvfrom : SYS_sendto, descriptor, data,
                      size, flags, nullptr, 0);
  }

  Direction direction;
  int descriptor;
  char* data;
  std::size_t size;
};

}  // namespace weft::detail
