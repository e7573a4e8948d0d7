// A waker does its waiter's work for it: a sender puts the item into a parked receiver's optional,
// and a receiver takes a parked sender's item. If the item's move throws, the waiter wakes without
// `served` and tries again by itself, so an exception loses no item and strands no thread.

#include <weft/detail/channel_core.hpp>

#include "item_lock.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "waiter.hpp"

namespace weft::detail {

[[gnu::noinline]] void ChannelCore::lockItems() noexcept {
  mutex_.lock();
  if (!buffer_.type().plain) return;
  const LockGuard queues(queueLock_);
  itemsLocked_ = true;
}

// Whoever finds the flag cleared may go on to free the channel, so the mutex is free by then.
[[gnu::noinline]] void ChannelCore::unlockItems() noexcept {
  if (!buffer_.type().plain) return mutex_.unlock();
  const LockGuard queues(queueLock_);
  itemsLocked_ = false;
  mutex_.unlock();
}

ChannelCore::Attempt ChannelCore::trySend(void* item, Wakeups& wakeups, ItemLock& items) {
  // Even for an item that goes straight to a receiver, or every send would seem to need this.
  if (buffer_.type().plain && ItemLock::sendMayAllocate(*this)) [[unlikely]]
    buffer_.grow();
  std::unique_lock queues(items);
  if (closed_) return Attempt::closed;
  Waiter* receiver = buffer_.size() == 0 ? wakeups.claimOne(receivers_) : nullptr;
  queues.unlock();

  if (receiver) {
    buffer_.type().moveToOptional(receiver->payload, item);
    receiver->served = true;
    return Attempt::done;
  }
  if (buffer_.size() == capacity_) return Attempt::mustWait;
  buffer_.push(item);
  return Attempt::done;
}

ChannelCore::Attempt ChannelCore::tryReceive(void* optional, Wakeups& wakeups, ItemLock& items) {
  const bool buffered = buffer_.size() != 0;
  if (buffered) buffer_.popInto(optional);

  std::unique_lock queues(items);
  Waiter* sender = wakeups.claimOne(senders_);
  if (!sender) return buffered ? Attempt::done : closed_ ? Attempt::closed : Attempt::mustWait;
  queues.unlock();

  if (!buffered) {
    buffer_.type().moveToOptional(optional, sender->payload);
    sender->served = true;
    return Attempt::done;
  }
  try {
    buffer_.push(sender->payload);
    sender->served = true;
  } catch (...) {
    // This receive has its item, and the failure is the sender's. It will meet it on its own try,
    // and may then leave the free slot to those behind it.
    queues.lock();
    wakeups.claimAll(senders_);
    queues.unlock();  // Leaving the handler destroys the exception.
  }
  return Attempt::done;
}

// Call it after arming the waiter. If the channel has been closed since the failed attempt, the
// wait ends at once.
void ChannelCore::enqueue(WaitQueue& queue, Waiter& waiter, ItemLock& items) noexcept {
  const std::lock_guard queues(items);
  if (!closed_) {
    queue.pushBack(waiter);
  } else if (waiter.parker.claim(waiter.ticket)) {
    waiter.parker.deliver(Placement::next);
  }
}

bool ChannelCore::awaitPartner(Waiter& own, bool sends, ItemLock& items) {
  WaitQueue& queue = sends ? senders_ : receivers_;
  own.ticket =
      own.parker.arm(sends ? WaitReason::send : WaitReason::receive, Cancellable::yes, this);
  const HibernatingWaiter resting(own, this);
  Waiter& waiter = resting.get();
  enqueue(queue, waiter, items);
  items.end();
  if (waiter.parker.park({}) == WaitOutcome::notified) return waiter.served;
  leaveQueue(queue, waiter, queueLock_);
  waiter.parker.throwCancelled();
}

[[gnu::flatten]] bool ChannelCore::send(void* item) {
  yieldIfSliceExpired();
  for (;;) {
    Wakeups wakeups;
    ItemLock items(*this, true);
    const Attempt attempt = trySend(item, wakeups, items);
    if (attempt != Attempt::mustWait) return attempt == Attempt::done;
    if (!Fiber::current()) lifecycle::refuseInForkedChild();
    Waiter waiter(Parker::current(), item);
    if (awaitPartner(waiter, true, items)) return true;
  }
}

[[gnu::flatten]] void ChannelCore::receive(void* optional) {
  for (;;) {
    Waiter waiter(Parker::enterWait(), optional);
    Wakeups wakeups;
    ItemLock items(*this, false);
    if (tryReceive(optional, wakeups, items) != Attempt::mustWait) return;
    if (awaitPartner(waiter, false, items)) return;
  }
}

bool ChannelCore::sendIfRoom(void* item) {
  yieldIfSliceExpired();  // A loop that polls must let the other side run.
  Wakeups wakeups;
  ItemLock items(*this, true);
  return trySend(item, wakeups, items) == Attempt::done;
}

void ChannelCore::receiveIfAny(void* optional) {
  yieldIfSliceExpired();
  Wakeups wakeups;
  ItemLock items(*this, false);
  tryReceive(optional, wakeups, items);
}

std::size_t ChannelCore::size() noexcept {
  const ItemLock items(*this, false);
  return buffer_.size();
}

void ChannelCore::close() noexcept {
  Wakeups wakeups;
  const LockGuard queues(queueLock_);
  closed_ = true;
  wakeups.claimAll(senders_);
  wakeups.claimAll(receivers_);
}

}  // namespace weft::detail
