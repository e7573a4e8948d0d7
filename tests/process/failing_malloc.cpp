// A library, since a malloc in the program itself would switch the hooks off.

#include <atomic>
#include <cstddef>
#include <cstdlib>

constinit std::atomic<bool> mallocFails{false};

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* malloc(std::size_t size) noexcept {
  return mallocFails ? nullptr : aligned_alloc(alignof(std::max_align_t), size);
}
#endif
