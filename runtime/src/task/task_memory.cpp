#include "task_memory.hpp"

#include <array>
#include <new>
#include <utility>

#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/opaque.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "sched/src/process/os_thread.hpp"

namespace weft::detail::task_memory {
namespace {

constexpr std::size_t step = 32;
constexpr std::size_t classes = 24;
constexpr std::size_t bundleSize = 32;
constexpr std::size_t bundlesInDepot = 16;

// glibc adds eight bytes to a block, and rounds up to sixteen.
constexpr std::size_t blockSize(std::size_t index) { return index * step + 8; }

class Bundle {
 public:
  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] bool full() const noexcept { return count_ == bundleSize; }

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

// Full bundles of one size. In a forked child its lock may be held for ever, so it is left alone.
class alignas(cacheLine) Depot {
 public:
  [[gnu::noinline]] Bundle take() noexcept {
    if (lifecycle::inForkedChild()) return {};
    const std::lock_guard held(lock_);
    return count_ == 0 ? Bundle() : bundles_[--count_];
  }

  [[gnu::noinline]] void give(Bundle bundle) noexcept {
    if (!lifecycle::inForkedChild()) {
      const std::lock_guard held(lock_);
      if (count_ < bundles_.size()) bundles_[count_++] = std::exchange(bundle, {});
    }
    bundle.freeAll();
  }

 private:
  AdaptiveLock lock_;
  std::size_t count_ = 0;
  std::array<Bundle, bundlesInDepot> bundles_{};
};

// With a spare bundle, a thread that hovers around a bundle's edge does not go to the depot.
struct Shelf {
  Bundle open;
  Bundle spare;  // Full or empty.
};

using Shelves = std::array<Shelf, classes>;

constinit std::array<Depot, classes> depots;
WEFT_THREAD_LOCAL Shelves* ownShelves = nullptr;
WEFT_THREAD_LOCAL bool threadIsEnding = false;

struct FreeAtThreadEnd {
  ~FreeAtThreadEnd() {
    threadIsEnding = true;
    for (Shelf& shelf : *ownShelves) {
      shelf.open.freeAll();
      shelf.spare.freeAll();
    }
    delete std::exchange(ownShelves, nullptr);
  }
};

// A sanitizer must see every block come and go.
Shelves* newShelves() noexcept {
  return __asan_unpoison_memory_region || __tsan_acquire ? nullptr : new (std::nothrow) Shelves;
}

// Weft's own threads must not wait for the dynamic loader, as registering the cleaner does.
WEFT_OPAQUE Shelves* makeShelves() noexcept {
  if (threadIsEnding || onRuntimeThread()) return nullptr;
  ownShelves = newShelves();
  if (ownShelves) {
    thread_local const FreeAtThreadEnd cleaner;
  }
  return ownShelves;
}

WEFT_OPAQUE Shelves* shelves() noexcept { return ownShelves ? ownShelves : makeShelves(); }

}  // namespace

void prepareCarrier() noexcept { ownShelves = newShelves(); }

Block allocate(std::size_t size) {
  const std::size_t index = (size + step - 1 - blockSize(0)) / step;
  Shelves* own = index < classes ? shelves() : nullptr;
  if (!own) return {::operator new(size), SizeClass::uncached};

  Shelf& shelf = (*own)[index];
  if (shelf.open.empty()) {
    shelf.open = shelf.spare.empty() ? depots[index].take() : std::exchange(shelf.spare, {});
  }
  void* memory = shelf.open.empty() ? ::operator new(blockSize(index)) : shelf.open.pop();
  shelf.open.prefetch(size);
  return {memory, static_cast<SizeClass>(index)};
}

void deallocate(Block block) noexcept {
  Shelves* own = block.sizeClass == SizeClass::uncached ? nullptr : shelves();
  if (!own) {
    ::operator delete(block.memory);
    return;
  }
  const auto index = static_cast<std::size_t>(block.sizeClass);
  Shelf& shelf = (*own)[index];
  if (shelf.open.full()) {
    const Bundle surplus = std::exchange(shelf.spare, std::exchange(shelf.open, {}));
    if (!surplus.empty()) depots[index].give(surplus);
  }
  shelf.open.push(block.memory);
}

}  // namespace weft::detail::task_memory
