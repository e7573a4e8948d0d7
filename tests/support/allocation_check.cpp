// Ends a test program if a fiber calls operator new while it holds an AdaptiveLock. A user's
// operator new may park, and a fiber must not switch under such a lock.
//
// The check needs the build option `assertions`. The sanitizers replace operator new themselves.

#include <algorithm>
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

void* allocateChecked(std::size_t size, std::size_t alignment) {
  if (weft::detail::AdaptiveLock::anyHeldByCaller() && weft::detail::FiberHead::current()) {
    std::fputs("a fiber called operator new under an AdaptiveLock\n", stderr);
    std::abort();
  }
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

// Weak, so that a test program may define its own. The library's other forms of operator new call
// these two, and its operator delete calls free.

// NOLINTBEGIN(misc-new-delete-overloads)
[[gnu::weak]] void* operator new(std::size_t size) { return allocateChecked(size, 1); }

[[gnu::weak]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocateChecked(size, static_cast<std::size_t>(alignment));
}
// NOLINTEND(misc-new-delete-overloads)

#endif
