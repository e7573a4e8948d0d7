// A waker does its waiter's work for it: a sender puts the item into a parked receiver's optional,
// and a receiver takes a parked sender's item. If the item's move throws, the waiter wakes without
// `served` and tries again by itself, so an exception loses no item and strands no thread.

#include <weft/detail/channel_core.hpp>

#include "lifecycle.hpp"
#include "waiter.hpp"

namespace weft::detail {

ChannelCore::Attempt ChannelCore::trySend(void* item, Wakeups& wakeups) {
  if (closed_) return Attempt::closed;
  if (Waiter* receiver = buffer_.size() == 0 ? wakeups.claimOne(receivers_) : nullptr) {
    buffer_.type().moveToOptional(receiver->payload, item);
    receiver->served = true;
    return Attempt::done;
  }
  if (buffer_.size() == capacity_) return Attempt::mustWait;
  buffer_.push(item);
  return Attempt::done;
}

ChannelCore::Attempt ChannelCore::tryReceive(void* optional, Wakeups& wakeups) {
  if (buffer_.size() == 0) {
    Waiter* sender = wakeups.claimOne(senders_);
    if (!sender) return closed_ ? Attempt::closed : Attempt::mustWait;
    buffer_.type().moveToOptional(optional, sender->payload);
    sender->served = true;
    return Attempt::done;
  }

  buffer_.popInto(optional);
  if (Waiter* sender = wakeups.claimOne(senders_)) {
    try {
      buffer_.push(sender->payload);
      sender->served = true;
    } catch (...) {
      // This receive has its item, and the failure is the sender's. It will meet it on its own
      // try, and may then leave the room to those behind it.
      wakeups.claimAll(senders_);
    }
  }
  return Attempt::done;
}

bool ChannelCore::send(void* item) {
  for (;;) {
    Wakeups wakeups;
    std::unique_lock held(mutex_);
    const Attempt attempt = trySend(item, wakeups);
    if (attempt != Attempt::mustWait) return attempt == Attempt::done;
    lifecycle::refuseInForkedChild();
    Waiter waiter(Parker::current(), item);
    waitIn(senders_, waiter, held, WaitReason::send);
    if (waiter.served) return true;
  }
}

void ChannelCore::receive(void* optional) {
  for (;;) {
    Waiter waiter(Parker::enterWait(), optional);
    Wakeups wakeups;
    std::unique_lock held(mutex_);
    if (tryReceive(optional, wakeups) != Attempt::mustWait) return;
    waitIn(receivers_, waiter, held, WaitReason::receive);
    if (waiter.served) return;
  }
}

void ChannelCore::close() noexcept {
  Wakeups wakeups;
  const std::lock_guard held(mutex_);
  closed_ = true;
  wakeups.claimAll(senders_);
  wakeups.claimAll(receivers_);
}

}  // namespace weft::detail
