#pragma once

#include <pthread.h>

namespace weft::hooks {

/// What the hooks do, for other hooks. A sanitizer does not see these calls.
int lockMutex(pthread_mutex_t* mutex, const void* caller) noexcept;
int unlockMutex(pthread_mutex_t* mutex) noexcept;

}  // namespace weft::hooks
