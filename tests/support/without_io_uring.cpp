// Runs a command under a seccomp filter that refuses io_uring, as Docker's default profile does.

#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <initializer_list>

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  int failed = argc < 2 ? -EINVAL : 0;
  for (const int call :
       {SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register)}) {
    if (failed == 0) failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0);
  }
  if (failed == 0) failed = seccomp_load(filter);
  errno = -failed;
  if (failed == 0) execvp(argv[1], argv + 1);
  std::perror("without-io-uring");
  return 1;
}
