#pragma once

// The sanitizers' entry points, declared weak: each is null unless the program has that sanitizer.
// One build of Weft therefore serves plain and sanitized programs.

#include <cstddef>
#include <weft/detail/carrier_head.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fakeStack, const void* bottom,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fakeStack, const void** oldBottom,
                                                   std::size_t* oldSize);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* begin, std::size_t size);
[[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fakeStack, void* address, void** begin,
                                                 void** end);
[[gnu::weak]] void __lsan_ignore_object(const void* object);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_set_fiber_name(void* fiber, const char* name);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void weftHooksAreLinked();
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#define WEFT_UNSANITIZED __attribute__((no_sanitize("address", "thread")))

namespace weft::detail {

/// Whether the program has a sanitizer that checks each access to memory.
inline bool hasAsanOrTsan() noexcept { return __sanitizer_start_switch_fiber || __tsan_acquire; }

/// Whether the program has one of those, or LeakSanitizer alone.
inline bool hasSanitizer() noexcept { return hasAsanOrTsan() || __lsan_ignore_object; }

/// Tells TSan of an order that the kernel provides.
inline void tsanRelease(void* address) noexcept {
  if (__tsan_release) [[unlikely]]
    __tsan_release(address);
}

inline void tsanAcquire(void* address) noexcept {
  if (__tsan_acquire) [[unlikely]]
    __tsan_acquire(address);
}

/// TSan also overlooks atomics inside the blocking calls that it intercepts, where the hooks run.
inline bool tsanSeesOurAtomics() noexcept {
#if defined(__SANITIZE_THREAD__)
  return !weftHooksAreLinked;
#else
  return false;
#endif
}

/// Tells TSan of an order that Weft's atomics provide. Left out when it sees those itself, since
/// this would hide a wrong memory order.
inline void tsanReleaseIfUninstrumented(void* address) noexcept {
  if (!tsanSeesOurAtomics()) tsanRelease(address);
}

inline void tsanAcquireIfUninstrumented(void* address) noexcept {
  if (!tsanSeesOurAtomics()) tsanAcquire(address);
}

/// For orders that matter only to Weft's own fields, of which TSan sees nothing in an ordinary
/// build.
#if defined(__SANITIZE_THREAD__)
inline constexpr bool builtWithTsan = true;
#else
inline constexpr bool builtWithTsan = false;
#endif

}  // namespace weft::detail
