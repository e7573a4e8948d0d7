#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

// A descriptor that becomes readable when the thread has ended. It needs Linux 6.9.
Descriptor openThread(pthread_t thread) noexcept {
  constexpr int pidfdThread = O_EXCL;
  const pid_t id = glibc::kernelIdOf(thread);
  if (id == 0) return Descriptor(-ESRCH);
  return id == getpid() ? Descriptor(-EINVAL) : openPidfd(id, pidfdThread);
}

int joinInLibc(pthread_t thread, void** result, const ClockLimit& limit) {
  return limit.never() ? libc().pthread_join(thread, result)
                       : libc().pthread_clockjoin_np(thread, result, limit.clock(), limit.at());
}

int joinUntil(pthread_t thread, void** result, const ClockLimit& limit, const void* caller) {
  const WaitNote note(WaitReason::osThread, std::bit_cast<const void*>(thread),
                      Endless{limit.never()});
  // A virtual thread's handle is a detached thread's, which libc refuses to join.
  if (!mayPark(caller) || !limit.valid() || glibc::fiberOf(thread)) {
    const lifecycle::ExitWait wait(lifecycle::NeedsFibers::perhaps);
    return joinInLibc(thread, result, limit);
  }
  // The try comes second, and so shows that the id was still that thread's.
  const Descriptor ended = openThread(thread);
  const Uncancellable runsItsCourse;
  for (;;) {
    if (const int tried = libc().pthread_tryjoin_np(thread, result); tried != EBUSY) return tried;
    if (ended.error()) break;
    const long waited = DescriptorWatch(ended.get(), POLLIN).await(limit.deadline());
    if (waited == -ETIMEDOUT && limit.confirmExpiry()) return ETIMEDOUT;
    if (waited != 0 && waited != -ETIMEDOUT) break;
  }
  return static_cast<int>(callThatMayWaitLong([&] { return joinInLibc(thread, result, limit); }));
}

}  // namespace

WEFT_HOOK int pthread_join(pthread_t thread, void** result) {
  return joinUntil(thread, result, {}, WEFT_CALLER);
}

WEFT_HOOK int pthread_clockjoin_np(pthread_t thread, void** result, clockid_t clock,
                                   const timespec* at) {
  return joinUntil(thread, result, at ? ClockLimit(clock, *at) : ClockLimit(), WEFT_CALLER);
}

WEFT_HOOK int pthread_timedjoin_np(pthread_t thread, void** result, const timespec* at) {
  return joinUntil(thread, result, at ? ClockLimit(CLOCK_REALTIME, *at) : ClockLimit(),
                   WEFT_CALLER);
}

}  // namespace weft::hooks
