// glibc's <threads.h> has pthread objects inside, but reaches them by internal calls.

#include <threads.h>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {
namespace {

int toC11(int error) noexcept {
  switch (error) {
    case 0:
      return thrd_success;
    case ENOMEM:
      return thrd_nomem;
    case ETIMEDOUT:
      return thrd_timedout;
    case EBUSY:
      return thrd_busy;
    default:
      return thrd_error;
  }
}

pthread_mutex_t* inner(mtx_t* mutex) noexcept { return reinterpret_cast<pthread_mutex_t*>(mutex); }

pthread_cond_t* inner(cnd_t* condition) noexcept {
  return reinterpret_cast<pthread_cond_t*>(condition);
}

}  // namespace

WEFT_HOOK int mtx_lock(mtx_t* mutex) { return toC11(pthread_mutex_lock(inner(mutex))); }

WEFT_HOOK int mtx_trylock(mtx_t* mutex) { return toC11(pthread_mutex_trylock(inner(mutex))); }

WEFT_HOOK int mtx_timedlock(mtx_t* mutex, const timespec* at) {
  return toC11(pthread_mutex_timedlock(inner(mutex), at));
}

WEFT_HOOK int mtx_unlock(mtx_t* mutex) { return toC11(pthread_mutex_unlock(inner(mutex))); }

WEFT_HOOK int cnd_wait(cnd_t* condition, mtx_t* mutex) {
  return toC11(pthread_cond_wait(inner(condition), inner(mutex)));
}

WEFT_HOOK int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* at) {
  return toC11(pthread_cond_timedwait(inner(condition), inner(mutex), at));
}

WEFT_HOOK int cnd_signal(cnd_t* condition) { return toC11(pthread_cond_signal(inner(condition))); }

WEFT_HOOK int cnd_broadcast(cnd_t* condition) {
  return toC11(pthread_cond_broadcast(inner(condition)));
}

WEFT_HOOK void call_once(once_flag* flag, void (*routine)()) {
  pthread_once(&flag->__data, routine);
}

WEFT_HOOK int thrd_sleep(const timespec* length, timespec* left) {
  const int error = clock_nanosleep(CLOCK_REALTIME, 0, length, left);
  return error == 0 ? 0 : error == EINTR ? -1 : -2;
}

WEFT_HOOK void thrd_yield() { sched_yield(); }

WEFT_HOOK int thrd_join(thrd_t thread, int* result) {
  void* value = nullptr;
  const int error = pthread_join(thread, &value);
  if (result) *result = static_cast<int>(reinterpret_cast<std::uintptr_t>(value));
  return toC11(error);
}

}  // namespace weft::hooks
