// Ends a test program if it calls operator new under an AdaptiveLock, or a fiber calls operator
// delete under one. A user's operators may park, and a fiber must not switch under such a lock. Any
// other thread would hold the lock while it waited for a fiber, which may need that lock.
//
// The check needs the build option `assertions`. The sanitizers replace operator new themselves.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <weft/detail/carrier_head.hpp>
#include <weft/detail/wait_state.hpp>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define WEFT_TEST_SANITIZED
#endif
#endif

#if defined(WEFT_ASSERTIONS) && !defined(WEFT_TEST_SANITIZED) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)

namespace {

// Until a fiber has run there is none to wait for, so the runtime may start under its lock.
constinit std::atomic<bool> aFiberHasRun{false};

void requireNoLock(const char* complaint) noexcept {
  if (!weft::detail::AdaptiveLock::anyHeldByCaller()) return;
  std::fputs(complaint, stderr);
  std::abort();
}

void freeChecked(void* memory) noexcept {
  if (weft::detail::FiberHead::current())
    requireNoLock("a fiber called operator delete under an AdaptiveLock\n");
  std::free(memory);
}

void* allocateChecked(std::size_t size, std::size_t alignment) {
  if (weft::detail::FiberHead::current() && !aFiberHasRun.load()) aFiberHasRun.store(true);
  if (aFiberHasRun.load()) requireNoLock("operator new was called under an AdaptiveLock\n");
  size = std::max<std::size_t>(size, 1);
  void* memory = nullptr;
  if (alignment <= alignof(std::max_align_t)) {
    memory = std::malloc(size);
  } else if (posix_memalign(&memory, alignment, size) != 0) {
    memory = nullptr;
  }
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace

// Weak, so that a test program may define its own. The library's other forms call these,
// or for aligned memory call free.

// NOLINTBEGIN(misc-new-delete-overloads)
[[gnu::weak]] void* operator new(std::size_t size) { return allocateChecked(size, 1); }

[[gnu::weak]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocateChecked(size, static_cast<std::size_t>(alignment));
}

[[gnu::weak]] void operator delete(void* memory) noexcept { freeChecked(memory); }

[[gnu::weak]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  freeChecked(memory);
}
// NOLINTEND(misc-new-delete-overloads)

#endif
