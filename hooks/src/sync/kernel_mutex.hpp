#pragma once

// Robust, priority and process-shared mutexes, on fibers.
//
// The kernel and other processes must know such a mutex's owner by a real thread, so the carrier
// locks it, and the fiber stays pinned there until it unlocks. To tell that carrier's fibers apart,
// a fiber first takes a claim on the mutex's address. Other fibers park for the claim, and so at
// most one of them waits for the mutex in the kernel.

#include <pthread.h>

#include "hooks/src/base/clock_limit.hpp"

namespace weft::hooks::kernel_mutex {

// The caller must be a fiber. Each returns what libc's call would.

int lock(pthread_mutex_t* mutex, const ClockLimit& limit, const void* caller) noexcept;
int tryLock(pthread_mutex_t* mutex) noexcept;
int unlock(pthread_mutex_t* mutex) noexcept;
/// Waits on a process-shared condition, holding the carrier.
int wait(pthread_cond_t* condition, pthread_mutex_t* mutex, const ClockLimit& limit,
         const void* caller) noexcept;

}  // namespace weft::hooks::kernel_mutex
