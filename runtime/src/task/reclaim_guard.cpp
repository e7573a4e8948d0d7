#include "reclaim_guard.hpp"

#include <bit>

#include "completion.hpp"

namespace weft::detail {
namespace {

constinit ShortLock reprieveTurn;

}  // namespace

constinit std::atomic<std::uintptr_t> Reprieve::spared{closed};

Reprieve::Reprieve() noexcept : Reprieve(std::unique_lock(reprieveTurn)) {}

std::unique_lock<ShortLock> Reprieve::tryForTurn() noexcept {
  return {reprieveTurn, std::try_to_lock};
}

Reprieve::Reprieve(std::unique_lock<ShortLock> turn) noexcept : turn_(std::move(turn)) {
  spared.store(0);
}

Reprieve::~Reprieve() {
  noteRelease(&spared);
  auto* next = std::bit_cast<Completion*>(spared.exchange(closed));
  noteAcquire(&spared);
  while (next) std::exchange(next, next->nextSpared_)->destroy();
}

bool Reprieve::spare(Completion& unused) noexcept {
  for (std::uintptr_t newest = spared.load(); newest != closed;) {
    unused.nextSpared_ = std::bit_cast<Completion*>(newest);
    noteRelease(&spared);
    if (spared.compare_exchange_weak(newest, std::bit_cast<std::uintptr_t>(&unused))) return true;
  }
  return false;
}

}  // namespace weft::detail
