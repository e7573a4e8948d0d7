// A select locks all its channels, in order of address, and tries each case. If none can go ahead
// it waits in every queue with one ticket, so the first waker to claim it is the only one.

#include <algorithm>
#include <vector>
#include <weft/detail/channel_core.hpp>

#include "item_lock.hpp"
#include "sched/src/base/random.hpp"
#include "waiter.hpp"

namespace weft::detail {

class ChannelCore::Selection {
 public:
  explicit Selection(std::span<Case> cases) noexcept : cases_(cases) {}

  void lock() noexcept {
    forEachChannel([](ChannelCore& channel) { channel.lockItems(); });
  }

  void unlock() noexcept {
    forEachChannel([](ChannelCore& channel) { channel.unlockItems(); });
  }

  // The caller of these functions must have called `lock`.

  Case* tryEach(Wakeups& wakeups) {
    // The ready case with the lowest draw goes first. Rotating would favour those after a gap.
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      cases_[i].draw = (randomBits() << 16) + i + 1;  // No two are equal.
    }
    for (std::uint64_t tried = 0; Case* next = lowestDrawAbove(tried); tried = next->draw) {
      if (!next->channel) continue;
      ItemLock items(*next->channel, ItemLock::Borrowed());
      const Attempt attempt = next->sends
                                  ? next->channel->trySend(next->payload, wakeups, items)
                                  : next->channel->tryReceive(next->payload, wakeups, items);
      next->closed = attempt == Attempt::closed;
      if (attempt != Attempt::mustWait) return next;
    }
    return nullptr;
  }

  // Parks in every queue. Returns the chosen case, or null if the caller must try again.
  Case* wait(Parker& self, std::unique_lock<Selection>& held) {
    Case& soonest = *std::min_element(
        cases_.begin(), cases_.end(),
        [](const Case& a, const Case& b) { return a.deadline.when() < b.deadline.when(); });
    std::vector<Waiter> waiters;
    waiters.reserve(cases_.size());
    const WaitTicket ticket = self.arm(WaitReason::select, Cancellable::yes);
    for (Case& each : cases_) {
      waiters.emplace_back(self, each.payload).ticket = ticket;
      if (!each.channel) continue;
      ItemLock items(*each.channel, ItemLock::Borrowed());
      each.channel->enqueue(queueOf(each), waiters.back(), items);
    }
    held.unlock();
    const WaitOutcome outcome = self.park(soonest.deadline);

    Case* chosen = outcome == WaitOutcome::timedOut ? &soonest : nullptr;
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      if (cases_[i].channel)
        leaveQueue(queueOf(cases_[i]), waiters[i], cases_[i].channel->queueLock_);
      if (waiters[i].served) chosen = &cases_[i];
    }
    if (outcome == WaitOutcome::cancelled) self.throwCancelled();
    return chosen;
  }

 private:
  static WaitQueue& queueOf(const Case& each) noexcept {
    return each.sends ? each.channel->senders_ : each.channel->receivers_;
  }

  // There are few cases, so these two functions sort by searching and allocate nothing.

  template <class Visit>
  void forEachChannel(Visit visit) noexcept {
    constexpr std::less<const ChannelCore*> before;
    for (const ChannelCore* last = nullptr;;) {
      ChannelCore* next = nullptr;
      for (const Case& each : cases_) {
        if (before(last, each.channel) && (!next || before(each.channel, next)))
          next = each.channel;
      }
      if (!next) return;
      visit(*next);
      last = next;
    }
  }

  Case* lowestDrawAbove(std::uint64_t floor) noexcept {
    Case* lowest = nullptr;
    for (Case& each : cases_) {
      if (each.draw > floor && (!lowest || each.draw < lowest->draw)) lowest = &each;
    }
    return lowest;
  }

  std::span<Case> cases_;
};

std::size_t ChannelCore::select(std::span<Case> cases) {
  for (Selection selection(cases);;) {
    Parker& self = Parker::enterWait();
    Wakeups wakeups;
    std::unique_lock held(selection);
    const Case* chosen = selection.tryEach(wakeups);
    if (!chosen) chosen = selection.wait(self, held);
    if (chosen) return static_cast<std::size_t>(chosen - cases.data());
  }
}

}  // namespace weft::detail
