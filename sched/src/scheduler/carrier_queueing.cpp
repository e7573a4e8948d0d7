// Where a carrier puts a runnable fiber, and when it tells the others.

#include "carrier.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

// Of fibers that are not worth stealing, a carrier keeps as many as it runs in a tenth of a tick.
constexpr std::size_t mostWorkKept = 512;

}  // namespace

bool Carrier::hasRunnable() const noexcept {
  return !queue_.empty() || scheduler_.shares().hasWorkFor(index_);
}

[[gnu::noinline]] void Carrier::sendTied(Fiber& fiber) noexcept {
  if (fiber.account_) return scheduler_.sendToTenant(fiber, this);
  queue_.sendTied(fiber);
  scheduler_.idle().notifyCarrier(index_);
}

void Carrier::pushNew(Fiber& fiber) noexcept {
  turns_.noteQueued(fiber);
  if (!queue_.pushSpawned(fiber)) sliceExpired.store(true, std::memory_order_relaxed);
  if (running()) notifyWorkAvailable();
}

void Carrier::notifyWorkAvailable() noexcept {
  if (!alone_ && !keepsItsWork()) scheduler_.idle().notifyWorkAvailable(index_);
}

// In its own context the carrier announces once, when it has chosen a fiber for itself.
[[gnu::flatten, gnu::noinline]] void Carrier::push(Fiber& fiber, Placement placement) noexcept {
  turns_.noteQueued(fiber);
  if (fiber.account_) [[unlikely]] {
    const Carrier* home = scheduler_.tiedTo(fiber);
    return running() || home ? scheduler_.sendToTenant(fiber, home)
                             : scheduler_.shares().push(fiber, nullptr);
  }
  if (Carrier* home = scheduler_.tiedTo(fiber)) {
    if (home == this) {
      queue_.pushOwnTied(fiber);
    } else {
      home->sendTied(fiber);
    }
    return;
  }
  if (running() && placement == Placement::next) {
    queue_.pushNext(fiber);
    if (!hasWorkToShare()) return;
  } else {
    queue_.pushBack(fiber);
  }
  if (running()) notifyWorkAvailable();
}

[[gnu::noinline]] void Carrier::offerWork() noexcept {
  if (hasWorkToShare() || scheduler_.shares().hasMovable())
    scheduler_.idle().notifyWorkAvailable(index_);
}

bool Carrier::keepsItsWork() const noexcept {
  return pulse_.ticksOfKeeping.load(std::memory_order_relaxed) != 0 &&
         pulse_.rapid.load(std::memory_order_relaxed) && queue_.surplus() <= mostWorkKept;
}

// A rapid carrier gets to its next fiber long before another could wake up.
bool Carrier::hasWorkToShare() const noexcept {
  if (!pulse_.rapid.load(std::memory_order_relaxed))
    return queue_.surplus() != 0 || queue_.hasNext();
  return queue_.surplus() != 0 && !keepsItsWork();
}

}  // namespace weft::detail
