#include "heap_surplus.hpp"

#include <algorithm>
#include <atomic>

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail::heap_surplus {
namespace {

constexpr std::size_t minBytesToTrim = std::size_t{4} << 20;

// Any thread writes these.
constinit std::atomic<std::size_t> surplusBytes{0};
constinit std::atomic<std::uint64_t> spell{1};

}  // namespace

void noteFreed(std::size_t bytes) noexcept {
  const std::size_t before = surplusBytes.fetch_add(bytes);
  if (before >= minBytesToTrim || before + bytes < minBytesToTrim) return;
  spell.fetch_add(1);
  if (Scheduler* scheduler = Scheduler::ifStarted()) scheduler->delay().wake();
}

void noteAllocated(std::size_t bytes) noexcept {
  std::size_t before = surplusBytes.load();
  while (before != 0 &&
         !surplusBytes.compare_exchange_weak(before, before - std::min(before, bytes))) {
  }
}

std::uint64_t presentSpell() noexcept {
  return surplusBytes.load() < minBytesToTrim ? 0 : spell.load();
}

void forget() noexcept { surplusBytes.store(0); }

}  // namespace weft::detail::heap_surplus
