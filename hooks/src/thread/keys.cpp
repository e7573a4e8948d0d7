// Each fiber has its own value of each pthread key, and runs the destructors when it ends. The keys
// of the allocator and of a sanitizer hold state of the OS thread, and stay with the carrier.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <vector>
#include <weft/local.hpp>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/base/modules.hpp"

namespace weft::hooks {
namespace {

// Written when the key is made or deleted.
struct Key {
  std::atomic<const void*> maker;       // Null unless it is in use.
  std::atomic<std::uint32_t> lifetime;  // A value of an earlier one is no value.
  std::atomic<void (*)(void*)> destructor;
};

constinit std::array<Key, PTHREAD_KEYS_MAX> keys{};

// A `Local`, and so destroyed when its fiber ends. The fiber finds it without that list, from which
// it has been taken by the time that its destructors ask for other keys.
class FiberValues {
 public:
  FiberValues() noexcept { keyValuesOfFiber() = this; }
  FiberValues(const FiberValues&) = delete;
  FiberValues& operator=(const FiberValues&) = delete;

  static FiberValues& ofCaller() {
    static const auto* const values = new Local<FiberValues>;
    void* made = keyValuesOfFiber();
    return made ? *static_cast<FiberValues*>(made) : **values;
  }
  void* get(pthread_key_t key) noexcept {
    const Entry* entry = find(key);
    return entry && entry->lifetime == keys[key].lifetime.load() ? entry->value : nullptr;
  }

  void set(pthread_key_t key, const void* value) {
    Entry* entry = find(key);
    if (!entry) entry = &entries_.emplace_back(Entry{});
    *entry = Entry{key, keys[key].lifetime.load(), const_cast<void*>(value)};
  }

  // In libc's order, and as often. A destructor may set values again.
  ~FiberValues() {
    for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; ++round) {
      std::sort(entries_.begin(), entries_.end(),
                [](const Entry& a, const Entry& b) { return a.key < b.key; });
      for (std::size_t i = 0; i < entries_.size(); ++i) {
        const pthread_key_t key = entries_[i].key;
        void* value = get(key);
        entries_[i].value = nullptr;
        if (auto* destructor = keys[key].destructor.load(); value && destructor) destructor(value);
      }
    }
    keyValuesOfFiber() = nullptr;
  }

 private:
  struct Entry {
    pthread_key_t key;
    std::uint32_t lifetime;
    void* value;
  };

  Entry* find(pthread_key_t key) noexcept {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [key](const Entry& entry) { return entry.key == key; });
    return found == entries_.end() ? nullptr : &*found;
  }

  std::vector<Entry> entries_;
};

// The key comes first: a sanitizer asks for its own while it cannot run instrumented code.
Parker* fiberWithOwnValueOf(pthread_key_t key) noexcept {
  const void* maker = key < keys.size() ? keys[key].maker.load() : nullptr;
  const bool perFiber =
      maker && !systemModules.allocator.contains(maker) && !systemModules.sanitizer.contains(maker);
  return perFiber ? callingFiber() : nullptr;
}

}  // namespace

WEFT_HOOK int pthread_key_create(pthread_key_t* made, void (*destructor)(void*)) noexcept {
  if (const int refused = libc().pthread_key_create(made, destructor)) return refused;
  Key& key = keys[*made];
  key.lifetime.fetch_add(1);
  key.destructor.store(destructor);
  // A caller that jumped here has left no return address of its own.
  key.maker.store(destructor ? std::bit_cast<const void*>(destructor) : WEFT_CALLER);
  return 0;
}

WEFT_HOOK int pthread_key_delete(pthread_key_t key) noexcept {
  if (key < keys.size()) {
    keys[key].maker.store(nullptr);
    keys[key].lifetime.fetch_add(1);
  }
  return libc().pthread_key_delete(key);
}

WEFT_HOOK void* pthread_getspecific(pthread_key_t key) noexcept {
  Parker* fiber = fiberWithOwnValueOf(key);
  if (!fiber) return libc().pthread_getspecific(key);
  auto* values = static_cast<FiberValues*>(keyValuesOfFiber());
  return values ? values->get(key) : nullptr;
}

WEFT_HOOK int pthread_setspecific(pthread_key_t key, const void* value) noexcept try {
  Parker* fiber = fiberWithOwnValueOf(key);
  if (!fiber) return libc().pthread_setspecific(key, value);
  FiberValues::ofCaller().set(key, value);
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

}  // namespace weft::hooks
