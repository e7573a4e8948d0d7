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

IntrusiveList<StackSlab>& StackPool::withRoom(std::uint32_t size) noexcept {
  return withRoom_[static_cast<std::size_t>(std::countr_zero(size))];
}

void StackPool::setFree(StackSlab& slab, std::uint64_t free) noexcept {
  auto& list = withRoom(slab.stacks.front().size);
  if (list.contains(slab)) list.remove(slab);
  warmCount_ -= static_cast<std::size_t>(std::popcount(slab.warm & ~free));
  slab.free = free;
  slab.warm &= free;
  slab.aged &= free;
  if (slab.warm != 0) {
    list.pushFront(slab);
  } else if (free != 0) {
    list.pushBack(slab);
  }
}

Stack* StackPool::takeFrom(StackSlab& slab) noexcept {
  const std::uint64_t choices = slab.warm != 0 ? slab.warm : slab.free;
  Stack& stack = slab.stacks[static_cast<std::size_t>(std::countr_zero(choices))];
  setFree(slab, slab.free & ~slab.bitOf(stack));
  return &stack;
}

Stack* StackPool::takeFromNewSlab(std::uint32_t size) noexcept try {
  auto slab = StackSlab::map(size);
  if (!slab) return nullptr;
  decltype(slabs_) larger;  // Allocated and freed without the lock.
  std::unique_lock held(lock_);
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
  return takeFrom(*slabs_.back());
} catch (const std::bad_alloc&) {
  return nullptr;
}

std::size_t StackPool::take(std::uint32_t size, std::span<Stack*> out, Demand demand) noexcept {
  const bool severalCold = demand == Demand::burst && guards_.preparesBatches();
  std::size_t count = 0;
  bool cold = false;
  {
    const std::lock_guard held(lock_);
    for (StackSlab* slab = nullptr; count < out.size() && (slab = withRoom(size).front());) {
      if (count > 0 && slab->warm == 0 && !(cold && severalCold)) break;
      cold = slab->warm == 0;
      out[count++] = takeFrom(*slab);
    }
  }
  if (count == 0 && (out[0] = takeFromNewSlab(size))) count = 1;
  if (cold && count > 1) guards_.prepare(out.first(count));

  while (count > 0 &&
         !std::all_of(out.begin(), out.begin() + std::ptrdiff_t(count), [this](Stack* stack) {
           return stack->guard.load() != Stack::Guard::unset || guards_.install(*stack);
         })) {
    const Stack& last = *out[--count];
    const std::lock_guard held(lock_);
    setFree(*last.slab, last.slab->free | last.slab->bitOf(last));
  }
  return count;
}

Stack* StackPool::stackAt(const std::byte* address) noexcept {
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
  std::unique_lock held(lock_);
  for (Stack* stack : stacks) {
    StackSlab& slab = *stack->slab;
    slab.warm |= slab.bitOf(*stack);
    ++warmCount_;
    setFree(slab, slab.free | slab.bitOf(*stack));
  }
  if (trimAt_.load() != RealTime::max() || warmCount_ == 0) return;
  trimAt_.store(RealClock::now() + trimInterval);
  held.unlock();
  delay_.wake();
}

StackPool::Visit::Visit(StackPool& pool) noexcept : pool_(pool) {
  const std::lock_guard held(pool_.lock_);
  ++pool_.visits_;
}

StackPool::Visit::~Visit() {
  const std::lock_guard held(pool_.lock_);
  --pool_.visits_;
}

std::size_t StackPool::Visit::slabCount() const noexcept {
  const std::lock_guard held(pool_.lock_);
  return pool_.slabs_.size();
}

StackSlab& StackPool::Visit::slab(std::size_t number) const noexcept {
  const std::lock_guard held(pool_.lock_);
  return *pool_.slabs_[number];
}

std::size_t StackPool::residentBytes() {
  constexpr std::size_t mostAsked = 64;
  const Visit visit(*this);
  const std::size_t count = visit.slabCount();
  const std::size_t asked = std::min(count, mostAsked);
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
  std::unique_lock held(lock_);
  if (trimCursor_ >= slabs_.size()) {
    trimCursor_ = 0;
    const bool done = !std::exchange(keptForVisit_, false) && warmCount_ == 0;
    trimAt_.store(done ? RealTime::max() : RealClock::now() + trimInterval);
    return false;
  }

  StackSlab& slab = *slabs_[trimCursor_];
  const bool unused = slab.free == slab.all() && slab.warm == slab.aged;
  if (unused && visits_ == 0) {
    reservedBytes_ -= slab.bytes().size();
    setFree(slab, 0);
    std::swap(slabs_[trimCursor_], slabs_.back());
    const std::unique_ptr<StackSlab> gone = std::move(slabs_.back());
    slabs_.pop_back();
    held.unlock();
    for (Stack& stack : gone->stacks) guards_.forget(stack);
    return true;
  }

  ++trimCursor_;
  keptForVisit_ = keptForVisit_ || unused;
  const std::uint64_t idle = std::exchange(slab.aged, slab.warm);
  if (idle == 0) return true;
  setFree(slab, slab.free & ~idle);
  held.unlock();
  slab.discardPages(idle);
  held.lock();
  setFree(slab, slab.free | idle);
  return true;
}

}  // namespace weft::detail
