// A waker does its waiter's work for it: a sender puts the item into a parked receiver's optional,
// and a receiver takes a parked sender's item. If the item's move throws, the waiter wakes without
// `served` and tries again by itself, so an exception loses no item and strands no thread.
//
// A send or a receive holds `mutex_` throughout, and takes `queueLock_` inside it. `close` takes
// only the second, so it never waits for a fiber and a stop callback can call it.

#include <weft/detail/channel_core.hpp>

#include "lifecycle.hpp"
#include "waiter.hpp"

namespace weft::detail {

ChannelCore::Attempt ChannelCore::trySend(void* item, Wakeups& wakeups) {
  std::unique_lock queues(queueLock_);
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

ChannelCore::Attempt ChannelCore::tryReceive(void* optional, Wakeups& wakeups) {
  const bool buffered = buffer_.size() != 0;
  if (buffered) buffer_.popInto(optional);

  std::unique_lock queues(queueLock_);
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
    // and may then leave the room to those behind it.
    queues.lock();
    wakeups.claimAll(senders_);
  }
  return Attempt::done;
}

// After the waiter has armed. If the channel has been closed since its try, its wait ends at once.
void ChannelCore::enqueue(WaitQueue& queue, Waiter& waiter) noexcept {
  const std::lock_guard queues(queueLock_);
  if (!closed_) {
    queue.pushBack(waiter);
  } else if (waiter.parker.claim(waiter.ticket)) {
    waiter.parker.deliver(Placement::next);
  }
}

bool ChannelCore::awaitPartner(Waiter& waiter, bool sends, std::unique_lock<Mutex>& held) {
  WaitQueue& queue = sends ? senders_ : receivers_;
  waiter.ticket =
      waiter.parker.arm(sends ? WaitReason::send : WaitReason::receive, Cancellable::yes, this);
  enqueue(queue, waiter);
  held.unlock();
  if (waiter.parker.park({}) == WaitOutcome::notified) return waiter.served;
  leaveQueue(queue, waiter, queueLock_);
  waiter.parker.throwCancelled();
}

bool ChannelCore::send(void* item) {
  for (;;) {
    Wakeups wakeups;
    std::unique_lock held(mutex_);
    const Attempt attempt = trySend(item, wakeups);
    if (attempt != Attempt::mustWait) return attempt == Attempt::done;
    lifecycle::refuseInForkedChild();
    Waiter waiter(Parker::current(), item);
    if (awaitPartner(waiter, true, held)) return true;
  }
}

void ChannelCore::receive(void* optional) {
  for (;;) {
    Waiter waiter(Parker::enterWait(), optional);
    Wakeups wakeups;
    std::unique_lock held(mutex_);
    if (tryReceive(optional, wakeups) != Attempt::mustWait) return;
    if (awaitPartner(waiter, false, held)) return;
  }
}

void ChannelCore::close() noexcept {
  Wakeups wakeups;
  const std::lock_guard queues(queueLock_);
  closed_ = true;
  wakeups.claimAll(senders_);
  wakeups.claimAll(receivers_);
}

}  // namespace weft::detail
