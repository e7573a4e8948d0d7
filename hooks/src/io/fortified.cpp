// What _FORTIFY_SOURCE makes of the hooked calls. libc's forms go on by an internal call.

#include "hooks/src/base/hook.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[noreturn]] void __chk_fail();

namespace weft::hooks {
namespace {

void checkFits(size_t wanted, size_t room) noexcept {
  if (wanted > room) __chk_fail();
}

// libc says what is wrong and aborts.
void checkNeedsNoMode(int flags) noexcept {
  if (__OPEN_NEEDS_MODE(flags))
    std::bit_cast<int (*)(const char*, int)>(dlsym(RTLD_NEXT, "__open_2"))("", flags);
}

}  // namespace

WEFT_HOOK ssize_t __read_chk(int descriptor, void* buffer, size_t size, size_t room) {
  checkFits(size, room);
  return read(descriptor, buffer, size);
}

WEFT_HOOK ssize_t __pread_chk(int descriptor, void* buffer, size_t size, off_t offset,
                              size_t room) {
  checkFits(size, room);
  return pread(descriptor, buffer, size, offset);
}

WEFT_HOOK ssize_t __recv_chk(int socket, void* buffer, size_t size, size_t room, int flags) {
  checkFits(size, room);
  return recv(socket, buffer, size, flags);
}

WEFT_HOOK ssize_t __recvfrom_chk(int socket, void* buffer, size_t size, size_t room, int flags,
                                 sockaddr* peer, socklen_t* peerSize) {
  checkFits(size, room);
  return recvfrom(socket, buffer, size, flags, peer, peerSize);
}

WEFT_HOOK int __poll_chk(pollfd* entries, nfds_t count, int timeout, size_t room) {
  checkFits(count, room / sizeof *entries);
  return poll(entries, count, timeout);
}

WEFT_HOOK int __ppoll_chk(pollfd* entries, nfds_t count, const timespec* timeout,
                          const sigset_t* mask, size_t room) {
  checkFits(count, room / sizeof *entries);
  return ppoll(entries, count, timeout, mask);
}

WEFT_HOOK int __open_2(const char* path, int flags) {
  checkNeedsNoMode(flags);
  return open(path, flags);
}

WEFT_HOOK int __openat_2(int directory, const char* path, int flags) {
  checkNeedsNoMode(flags);
  return openat(directory, path, flags);
}

WEFT_ALIAS(__pread64_chk, __pread_chk);
WEFT_ALIAS(__open64_2, __open_2);
WEFT_ALIAS(__openat64_2, __openat_2);

}  // namespace weft::hooks
// NOLINTEND(bugprone-reserved-identifier)
