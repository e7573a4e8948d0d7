#pragma once

// Socket sends and receives for a fiber that may park. Each returns the result or the negated error
// number, which is -ENOTSOCK before it has done anything to another kind of descriptor.

#include <sys/socket.h>

namespace weft::hooks {

long receiveFrom(int socket, void* buffer, size_t size, int flags, sockaddr* peer,
                 socklen_t* peerSize) noexcept;
long receiveMessage(int socket, msghdr* message, int flags) noexcept;
long sendTo(int socket, const void* data, size_t size, int flags, const sockaddr* peer,
            socklen_t peerSize) noexcept;
long sendMessage(int socket, const msghdr* message, int flags) noexcept;

}  // namespace weft::hooks
