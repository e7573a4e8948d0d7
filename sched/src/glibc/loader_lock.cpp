// glibc exports neither lock. Since 2.35 the loader's data has three recursive mutexes in a row:
// dl_load_lock, dl_load_write_lock and dl_load_tls_lock. dl_iterate_phdr holds the second during
// its callback, where that one can be told by its owner.

#include "loader_lock.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "sched/src/base/peek.hpp"
#include "sched/src/base/sanitizers.hpp"

namespace weft::detail {
namespace {

using LoaderMutexes = std::array<pthread_mutex_t, 3>;

WEFT_UNSANITIZED LoaderMutexes* loaderMutexesIn(std::uintptr_t begin, std::uintptr_t end) noexcept {
  constexpr std::size_t step = alignof(LoaderMutexes);
  const pid_t self = gettid();
  for (auto at = (begin + step - 1) / step * step; at + sizeof(LoaderMutexes) <= end; at += step) {
    auto& row = *reinterpret_cast<LoaderMutexes*>(at);  // NOLINT(performance-no-int-to-ptr)
    if (row[1].__data.__owner == self && std::ranges::all_of(row, [](const pthread_mutex_t& mutex) {
          return mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE;
        })) {
      return &row;
    }
  }
  return nullptr;
}

LoaderMutexes* findLoaderMutexes() noexcept {
  LoaderMutexes* found = nullptr;
  if (_r_debug.r_ldbase == 0) return found;  // Linked statically.
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        if (module->dlpi_addr != _r_debug.r_ldbase) return 0;
        auto& mutexes = *static_cast<LoaderMutexes**>(data);
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W) || mutexes) continue;
          const std::uintptr_t begin = module->dlpi_addr + segment.p_vaddr;
          mutexes = loaderMutexesIn(begin, begin + segment.p_memsz);
        }
        return 1;
      },
      &found);
  return found;
}

LoaderMutexes* loaderMutexes() noexcept {
  static LoaderMutexes* const mutexes = findLoaderMutexes();
  return mutexes;
}

// Not pthread_mutex_clocklock, which GCC 12's TSan does not know.
bool lockWithin(pthread_mutex_t& mutex, std::chrono::milliseconds timeout) noexcept {
  if (timeout.count() == 0) return pthread_mutex_trylock(&mutex) == 0;
  const std::chrono::nanoseconds limit =
      std::chrono::system_clock::now().time_since_epoch() + timeout;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec end{seconds.count(), (limit - seconds).count()};
  return pthread_mutex_timedlock(&mutex, &end) == 0;
}

}  // namespace

LoaderLock::LoaderLock(Of which, std::chrono::milliseconds timeout) noexcept {
  LoaderMutexes* row = loaderMutexes();
  if (!row) return;
  pthread_mutex_t& mutex = which == Of::libraries ? row->front() : row->back();
  busy_ = !lockWithin(mutex, timeout);
  if (!busy_) held_ = &mutex;
}

LoaderLock::~LoaderLock() {
  if (held_) pthread_mutex_unlock(held_);
}

bool LoaderLock::anyHeldByCaller() noexcept {
  const LoaderMutexes* row = loaderMutexes();
  return row && std::ranges::any_of(*row, [self = gettid()](const pthread_mutex_t& mutex) {
           return peek(mutex.__data.__owner) == self;
         });
}

void LoaderLock::prepare() noexcept { loaderMutexes(); }

}  // namespace weft::detail
