#pragma once

#include <sys/socket.h>

#include <weft/deadline.hpp>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

/// Connects a blocking socket to a Unix listener whose queue is full. No event tells when it has
/// capacity, so a pool thread waits, and goes on waiting after -ETIMEDOUT or -ECANCELED until the
/// socket's SO_SNDTIMEO. Returns 0 or the negated error number.
WEFT_FOR_HOOKS long connectWhenThereIsRoom(int socket, const sockaddr& listener, socklen_t size,
                                           Deadline deadline) noexcept;

}  // namespace weft::detail
