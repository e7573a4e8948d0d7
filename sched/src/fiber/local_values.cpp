#include "local_values.hpp"

#include <array>
#include <memory>
#include <new>
#include <utility>
#include <weft/local.hpp>

#include "fiber.hpp"
#include "sched/src/base/ref_count.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/process/os_thread.hpp"

namespace weft::detail {

/// A `Local`'s identity. Values keep it alive, so a new `Local` at the same address is not
/// mistaken for the old one.
struct LocalKey {
  void release() noexcept {
    if (references.drop()) delete this;
  }

  RefCount references{1};
  std::atomic<bool> retired{false};  // Set by the Local's destructor.
};

struct LocalValues::Entry {
  Entry* older;
  LocalKey* key;
  void* value;
  void (*destroy)(void*);
};

namespace {

// Never destroyed, so that later thread_local and static destructors can still use it.
WEFT_THREAD_LOCAL std::array<std::byte, sizeof(LocalValues)> threadStorage alignas(LocalValues){};
WEFT_THREAD_LOCAL LocalValues* threadValues = nullptr;

struct ClearAtThreadEnd {
  ~ClearAtThreadEnd() { LocalValues::clearOsThread(); }
};

// On Weft's own threads the exit notice does the clearing.
LocalValues& ordinaryThreadValues() noexcept {
  if (threadValues) return *threadValues;
  threadValues = ::new (threadStorage.data()) LocalValues;
  if (!onRuntimeThread()) {
    thread_local const ClearAtThreadEnd clearer;
  }
  return *threadValues;
}

}  // namespace

void LocalValues::clearOsThread() noexcept {
  if (threadValues) threadValues->clear();
}

LocalValues& LocalValues::current() noexcept {
  Fiber* fiber = Fiber::current();
  return fiber ? fiber->locals() : ordinaryThreadValues();
}

void* LocalValues::find(const LocalKey& key) const noexcept {
  for (const Entry* entry = newest_; entry; entry = entry->older) {
    if (entry->key == &key) return entry->value;
  }
  return nullptr;
}

void* LocalValues::add(LocalKey& key, void* (*make)(), void (*destroy)(void*)) {
  auto entry = std::make_unique<Entry>();
  void* value = make();  // It may use other Locals, which are then older and outlive it.
  *entry = {newest_, &key, value, destroy};
  key.references.add();
  newest_ = entry.release();
  return value;
}

[[gnu::noinline]] void LocalValues::erase(Entry*& link) noexcept {
  const std::unique_ptr<Entry> entry(std::exchange(link, link->older));
  const Uncancellable destructorsMayWait;
  entry->destroy(entry->value);
  entry->key->release();
}

void LocalValues::prune() noexcept {
  for (Entry** link = &newest_; *link;) {
    if ((*link)->key->retired.load()) {
      erase(*link);
      link = &newest_;  // The destructor may have changed the list.
    } else {
      link = &(*link)->older;
    }
  }
}

LocalSlot::~LocalSlot() {
  LocalKey* key = key_.exchange(nullptr);
  if (!key) return;
  key->retired.store(true);
  key->release();
  LocalValues::current().prune();
}

void* LocalSlot::get(void* (*make)(), void (*destroy)(void*)) {
  LocalKey* key = key_.load();
  if (!key) {
    auto fresh = std::make_unique<LocalKey>();
    tsanReleaseIfUninstrumented(this);
    if (key_.compare_exchange_strong(key, fresh.get())) key = fresh.release();
  }
  LocalValues& values = LocalValues::current();
  if (void* value = values.find(*key)) return value;
  values.prune();
  if (void* value = values.find(*key)) return value;  // Made by a destructor just now.
  tsanAcquireIfUninstrumented(this);
  return values.add(*key, make, destroy);
}

}  // namespace weft::detail
