#pragma once

#include <pthread.h>

namespace weft::hooks {

/// Robust, priority and process-shared mutexes.
bool isKernelOwned(const pthread_mutex_t* mutex) noexcept;

/// What the hooks do, for other hooks. A sanitizer does not see these calls.
int lockMutex(pthread_mutex_t* mutex, const void* caller) noexcept;
int unlockMutex(pthread_mutex_t* mutex) noexcept;

}  // namespace weft::hooks
