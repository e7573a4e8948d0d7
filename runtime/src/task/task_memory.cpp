#include "task_memory.hpp"

#include <array>
#include <new>
#include <utility>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/heap/heap_surplus.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/os_thread.hpp"

namespace weft::detail::task_memory {
namespace {

constexpr std::size_t step = 32;
constexpr std::size_t classes = 40;
constexpr std::size_t magazineSize = 32;
constexpr std::size_t magazinesInDepot = 16;

// glibc adds eight bytes to a block, and rounds up to sixteen.
constexpr std::size_t blockSize(std::size_t index) { return index * step + 8; }

// A block that is too large for a cache counts as the least that it can be.
std::size_t countedSize(SizeClass sizeClass) noexcept {
  return blockSize(sizeClass == SizeClass::uncached ? classes
                                                    : static_cast<std::size_t>(sizeClass));
}

Block allocateFromHeap(std::size_t size, SizeClass sizeClass) {
  heap_surplus::noteAllocated(countedSize(sizeClass));
  return {::operator new(size), sizeClass};
}

class Magazine {
 public:
  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] bool full() const noexcept { return count_ == magazineSize; }

  void push(void* memory) noexcept {
    first_ = ::new (memory) Link{first_};
    ++count_;
  }

  void* pop() noexcept {
    --count_;
    return std::exchange(first_, first_->next);
  }

  // The next block was probably last written on another core.
  void prefetch(std::size_t size) const noexcept {
    if (empty()) return;
    for (std::size_t offset = 0; offset < size; offset += cacheLine) {
      __builtin_prefetch(reinterpret_cast<const std::byte*>(first_) + offset, 1);
    }
  }

  void freeAll() noexcept {
    while (!empty()) ::operator delete(pop());
  }

 private:
  struct Link {
    Link* next;
  };

  Link* first_ = nullptr;
  std::size_t count_ = 0;
};

// Full magazines of one size. In a forked child its lock may be held for ever, so it is left alone.
class alignas(cacheLine) Depot {
 public:
  [[gnu::noinline]] Magazine take() noexcept {
    if (lifecycle::inForkedChild()) return {};
    const std::lock_guard held(lock_);
    return count_ == 0 ? Magazine() : magazines_[--count_];
  }

  [[gnu::noinline]] void give(Magazine magazine, SizeClass sizeClass) noexcept {
    if (!lifecycle::inForkedChild()) {
      const std::lock_guard held(lock_);
      if (count_ < magazines_.size()) magazines_[count_++] = std::exchange(magazine, {});
    }
    if (magazine.empty()) return;
    magazine.freeAll();
    heap_surplus::noteFreed(magazineSize * countedSize(sizeClass));
  }

 private:
  AdaptiveLock lock_;
  std::size_t count_ = 0;
  std::array<Magazine, magazinesInDepot> magazines_{};
};

// With a spare magazine, a thread that hovers around a magazine's edge does not go to the depot.
struct Cache {
  Magazine open;
  Magazine spare;  // Full or empty.
};

using Caches = std::array<Cache, classes>;

constinit std::array<Depot, classes> depots;
WEFT_THREAD_LOCAL PerOsThread<Caches*> threadCache;
WEFT_THREAD_LOCAL bool threadIsEnding = false;

void freeCaches() noexcept {
  if (!*threadCache) return;
  for (Cache& cache : **threadCache) {
    cache.open.freeAll();
    cache.spare.freeAll();
  }
  delete std::exchange(*threadCache, nullptr);
}

struct FreeAtThreadEnd {
  ~FreeAtThreadEnd() {
    threadIsEnding = true;
    freeCaches();
  }
};

// A sanitizer must see every block come and go.
bool cachesBlocks() noexcept { return !hasAsanOrTsan(); }

Caches* newCaches() noexcept { return cachesBlocks() ? new (std::nothrow) Caches : nullptr; }

// Weft's own threads must not wait for the dynamic loader, as registering the cleaner does.
Caches* makeCaches() noexcept {
  if (threadIsEnding || onRuntimeThread()) return nullptr;
  *threadCache = newCaches();
  if (*threadCache) {
    thread_local const FreeAtThreadEnd cleaner;
  }
  return *threadCache;
}

Caches* caches() noexcept { return *threadCache ? *threadCache : makeCaches(); }

void* takeCached(std::size_t index, std::size_t size) noexcept {
  const CriticalSection onOneCarrier;
  Caches* own = caches();
  if (!own) return nullptr;
  Cache& cache = (*own)[index];
  if (cache.open.empty()) {
    cache.open = cache.spare.empty() ? depots[index].take() : std::exchange(cache.spare, {});
  }
  void* memory = cache.open.empty() ? nullptr : cache.open.pop();
  cache.open.prefetch(size);
  return memory;
}

}  // namespace

void releaseCarrier() noexcept { freeCaches(); }

void prepareCarrier() noexcept { *threadCache = newCaches(); }

Block allocate(std::size_t size) {
  const std::size_t index = (size + step - 1 - blockSize(0)) / step;
  if (index >= classes) return allocateFromHeap(size, SizeClass::uncached);
  if (void* memory = takeCached(index, size)) return {memory, static_cast<SizeClass>(index)};
  if (!cachesBlocks()) return allocateFromHeap(size, SizeClass::uncached);
  return allocateFromHeap(blockSize(index), static_cast<SizeClass>(index));
}

void deallocate(Block block) noexcept {
  const CriticalSection onOneCarrier;
  Caches* own = block.sizeClass == SizeClass::uncached ? nullptr : caches();
  if (!own) {
    ::operator delete(block.memory);
    heap_surplus::noteFreed(countedSize(block.sizeClass));
    return;
  }
  const auto index = static_cast<std::size_t>(block.sizeClass);
  Cache& cache = (*own)[index];
  if (cache.open.full()) {
    const Magazine surplus = std::exchange(cache.spare, std::exchange(cache.open, {}));
    if (!surplus.empty()) depots[index].give(surplus, block.sizeClass);
  }
  cache.open.push(block.memory);
}

}  // namespace weft::detail::task_memory
