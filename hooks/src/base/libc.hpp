#pragma once

// The functions that the hooks replace, as the next library defines them.

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>
#include <wordexp.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "stream_functions.hpp"

// clang-format off
#define WEFT_REPLACED_FUNCTIONS(X)                                                                 \
  X(nanosleep) X(clock_nanosleep) X(sleep) X(usleep) X(sched_yield)                                \
  X(read) X(readv) X(pread) X(preadv) X(preadv2)                                                   \
  X(write) X(writev) X(pwrite) X(pwritev) X(pwritev2)                                              \
  X(open) X(openat) X(fopen) X(fsync) X(fdatasync) X(flock)                                        \
  X(recv) X(recvfrom) X(recvmsg) X(recvmmsg) X(send) X(sendto) X(sendmsg) X(sendmmsg)              \
  X(accept) X(accept4) X(connect) X(getaddrinfo) X(getnameinfo)                                    \
  X(poll) X(ppoll) X(select) X(pselect) X(epoll_wait) X(epoll_pwait) X(epoll_pwait2)               \
  X(close) X(dup2) X(dup3) X(close_range) X(closefrom) X(fclose)                                   \
  X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) X(system) X(popen) X(pclose)                      \
  X(posix_spawn) X(posix_spawnp) X(execve) X(execvpe) X(fexecve) X(exit)                           \
  X(execveat) X(_Fork) X(clone) X(wordexp) X(thrd_create) X(raise) X(sysv_signal)                  \
  X(pthread_create) X(pthread_sigmask) X(sigprocmask) X(pthread_kill)                              \
  X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_timedlock)                        \
  X(pthread_mutex_clocklock) X(pthread_mutex_unlock) X(pthread_spin_lock) X(pthread_spin_trylock)  \
  X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_clockrdlock)               \
  X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock) X(pthread_rwlock_clockwrlock)               \
  X(pthread_rwlock_unlock) X(pthread_cond_clockwait)                                               \
  X(pthread_barrier_init) X(pthread_barrier_wait) X(pthread_once)                                  \
  X(sem_wait) X(sem_trywait) X(sem_clockwait) X(sem_post) X(syscall)                               \
  X(pthread_join) X(pthread_tryjoin_np) X(pthread_clockjoin_np)                                    \
  X(sigaction) X(signal) X(dlopen) X(dlclose) X(vfork)                                           \
  X(flockfile) X(ftrylockfile) X(funlockfile)

#define WEFT_REPLACED_CONDITION_FUNCTIONS(X)                                                       \
  X(pthread_cond_wait) X(pthread_cond_signal) X(pthread_cond_broadcast)
// clang-format on

namespace weft::hooks {

struct Libc {
#define WEFT_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  WEFT_REPLACED_FUNCTIONS(WEFT_DECLARE)
  WEFT_REPLACED_CONDITION_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(Result, name, stream, parameters, arguments) Result(*name) parameters;
  WEFT_STREAM_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

#pragma GCC visibility push(hidden)
extern Libc nextFunctions;
extern std::atomic<bool> nextFunctionsFound;
#pragma GCC visibility pop

/// All at once, since `dlsym` takes a lock and is not safe in a signal handler. It allocates
/// nothing, so an allocator may call a hook while it sets itself up.
void findNextFunctions() noexcept;

inline const Libc& libc() noexcept {
  if (!nextFunctionsFound.load()) [[unlikely]]
    findNextFunctions();
  return nextFunctions;
}

}  // namespace weft::hooks
