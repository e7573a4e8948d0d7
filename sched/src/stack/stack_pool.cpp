#include "stack_pool.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>
#include <utility>

#include "sched/src/time/delay_scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto trimInterval = 500ms;
// A trim works for about this long at a time, so that timers stay punctual.
constexpr auto trimStep = 200us;

}  // namespace

[[gnu::noinline]] std::uint32_t StackPool::sizeFor(std::size_t requested) {
  if (requested < Stack::minSize || requested > Stack::maxSize) {
    throw std::invalid_argument("weft: stackSize is " + std::to_string(requested) +
                                " bytes; it must be from 16 KiB to 1 GiB");
  }
  return static_cast<std::uint32_t>(std::bit_ceil(requested));
}

Stack* StackPool::takeFromNewSlab(StackShard& shard, std::uint32_t size) noexcept try {
  auto slab = StackSlab::map(size);
  if (!slab) return nullptr;
  decltype(slabs_) larger;  // Allocated and freed without the lock.
  UniqueLock held(lock_);
  while (slabs_.size() == slabs_.capacity()) {
    const std::size_t capacity = 2 * slabs_.size() + 1;
    held.unlock();
    larger.reserve(capacity);
    held.lock();
    if (larger.capacity() <= slabs_.capacity()) continue;
    larger.assign(std::move_iterator(slabs_.begin()), std::move_iterator(slabs_.end()));
    slabs_.swap(larger);
  }
  slabs_.push_back(std::move(slab));
  reservedBytes_ += slabs_.back()->bytes().size();
  return &shard.adopt(*slabs_.back());
} catch (const std::bad_alloc&) {
  return nullptr;
}

std::size_t StackPool::take(std::size_t carrier, std::uint32_t size, std::span<Stack*> out,
                            Demand demand) noexcept {
  StackShard& own = shards_[carrier / carriersPerShard];
  auto [count, cold] =
      own.take(size, out, demand == Demand::burst && guards_.preparesBatches() ? out.size() : 1);
  if (count == 0 && (out[0] = takeFromNewSlab(own, size))) count = 1;
  for (auto other = shards_.begin(); count == 0 && other != shards_.end(); ++other)
    count = other->take(size, out.first(1), 1).count;
  if (cold && count > 1) guards_.prepare(out.first(count));

  while (count > 0 &&
         !std::all_of(out.begin(), out.begin() + std::ptrdiff_t(count), [this](Stack* stack) {
           return stack->guard.load() != Stack::Guard::unset || guards_.install(*stack);
         })) {
    const Stack& last = *out[--count];
    last.slab->shard->giveCold(*last.slab, last.slab->bitOf(last));
  }
  return count;
}

Stack* StackPool::stackAt(const std::byte* address) noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
  // The caller may have faulted with the lock held.
  const RealTime limit = RealClock::now() + 5s;
  std::unique_lock held(lock_, std::defer_lock);
  while (!held.try_lock() && RealClock::now() < limit) systemCall(SYS_sched_yield);
  if (!held) return nullptr;
  for (const auto& slab : slabs_) {
    if (address < slab->bytes().data() || address >= slab->stacks.back().end()) continue;
    for (Stack& stack : slab->stacks) {
      if (address >= stack.bottom && address < stack.end()) return &stack;
    }
  }
  return nullptr;
}

[[gnu::noinline]] void StackPool::give(std::span<Stack* const> stacks) noexcept {
  if (stacks.empty()) return;
  while (!stacks.empty()) {
    StackShard* shard = stacks.front()->slab->shard;
    const auto end = std::ranges::find_if(
        stacks, [shard](const Stack* stack) { return stack->slab->shard != shard; });
    shard->give({stacks.begin(), end});
    stacks = {end, stacks.end()};
  }
  if (planTrim()) delay_.wake();
}

// Returns false if one is planned already.
bool StackPool::planTrim() noexcept {
  RealTime none = RealTime::max();
  return trimAt_.load() == none &&
         trimAt_.compare_exchange_strong(none, RealClock::now() + trimInterval);
}

StackPool::Visit::Visit(StackPool& pool) noexcept : pool_(pool) {
  const LockGuard held(pool_.lock_);
  ++pool_.visits_;
}

StackPool::Visit::~Visit() {
  const LockGuard held(pool_.lock_);
  --pool_.visits_;
}

std::size_t StackPool::Visit::slabCount() const noexcept {
  const LockGuard held(pool_.lock_);
  return pool_.slabs_.size();
}

StackSlab& StackPool::Visit::slab(std::size_t number) const noexcept {
  const LockGuard held(pool_.lock_);
  return *pool_.slabs_[number];
}

std::size_t StackPool::residentBytes() {
  constexpr std::size_t maxAsked = 64;
  const Visit visit(*this);
  const std::size_t count = visit.slabCount();
  const std::size_t asked = std::min(count, maxAsked);
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < asked; ++i) bytes += visit.slab(i * count / asked).residentBytes();
  return bytes * count / std::max<std::size_t>(asked, 1);
}

RealTime StackPool::runIfDue(RealTime now) noexcept {
  if (const RealTime due = trimAt_.load(); now < due) return due;
  while (trimNextSlab()) {
    if (RealClock::now() - now > trimStep) return now;
  }
  return trimAt_.load();
}

// False at the end of a pass over the slabs.
bool StackPool::trimNextSlab() noexcept {
  UniqueLock held(lock_);
  if (trimCursor_ >= slabs_.size()) {
    trimCursor_ = 0;
    // Whoever gives a stack after this look at its shard finds no trim planned.
    trimAt_.store(RealTime::max());
    if (std::exchange(keptForVisit_, false) || std::ranges::any_of(shards_, &StackShard::hasWarm))
      planTrim();
    return false;
  }

  StackSlab& slab = *slabs_[trimCursor_];
  if (visits_ == 0 && slab.shard->dropIfUnused(slab)) {
    reservedBytes_ -= slab.bytes().size();

    std::swap(slabs_[trimCursor_], slabs_.back());
    const std::unique_ptr<StackSlab> gone = std::move(slabs_.back());
    slabs_.pop_back();
    held.unlock();
    for (Stack& stack : gone->stacks) guards_.forget(stack);
    return true;
  }

  ++trimCursor_;
  keptForVisit_ = keptForVisit_ || slab.shard->unused(slab);
  held.unlock();  // Only this thread unmaps slabs.
  if (const std::uint64_t aged = slab.shard->takeAged(slab)) {
    slab.discardPages(aged);
    slab.shard->giveCold(slab, aged);
  }
  return true;
}

}  // namespace weft::detail
