#pragma once

#include <sys/syscall.h>

#include <string>

namespace weft::detail {

/// The name of a call that may block, and of any other its number. Empty for -1.
inline std::string systemCallName(long number) {
#define WEFT_CALL(name) \
  case SYS_##name:      \
    return #name
  switch (number) {
    WEFT_CALL(read);
    WEFT_CALL(write);
    WEFT_CALL(readv);
    WEFT_CALL(writev);
    WEFT_CALL(pread64);
    WEFT_CALL(pwrite64);
    WEFT_CALL(openat);
    WEFT_CALL(close);
    WEFT_CALL(fsync);
    WEFT_CALL(fdatasync);
    WEFT_CALL(flock);
    WEFT_CALL(fcntl);
    WEFT_CALL(ioctl);
    WEFT_CALL(sendfile);
    WEFT_CALL(splice);
    WEFT_CALL(connect);
    WEFT_CALL(accept);
    WEFT_CALL(accept4);
    WEFT_CALL(sendto);
    WEFT_CALL(recvfrom);
    WEFT_CALL(sendmsg);
    WEFT_CALL(recvmsg);
    WEFT_CALL(ppoll);
    WEFT_CALL(pselect6);
    WEFT_CALL(epoll_pwait);
    WEFT_CALL(nanosleep);
    WEFT_CALL(clock_nanosleep);
    WEFT_CALL(futex);
    WEFT_CALL(wait4);
    WEFT_CALL(waitid);
    WEFT_CALL(rt_sigtimedwait);
    WEFT_CALL(rt_sigsuspend);
    WEFT_CALL(semtimedop);
    WEFT_CALL(msgrcv);
    WEFT_CALL(mmap);
    WEFT_CALL(munmap);
    WEFT_CALL(msync);
    WEFT_CALL(statx);
    WEFT_CALL(newfstatat);
    WEFT_CALL(getdents64);
    WEFT_CALL(io_uring_enter);
    WEFT_CALL(clone);
    WEFT_CALL(restart_syscall);
#if defined(__x86_64__)
    WEFT_CALL(poll);
    WEFT_CALL(select);
    WEFT_CALL(epoll_wait);
    WEFT_CALL(pause);
#endif
    default:
      return number < 0 ? "" : "number " + std::to_string(number);
  }
#undef WEFT_CALL
}

}  // namespace weft::detail
