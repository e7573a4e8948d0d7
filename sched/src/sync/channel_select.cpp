// A select first tries its cases one by one, in random order. If none can go ahead, it locks all
// its channels, in order of address, and tries again. Then it waits in every queue with one ticket,
// so the first waker to claim it is the only one.

#include <algorithm>
#include <new>
#include <weft/detail/channel_core.hpp>

#include "item_lock.hpp"
#include "sched/src/base/random.hpp"
#include "waiter.hpp"

namespace weft::detail {

// Which locks this holds is decided at run time, which the analysis cannot follow.
class ChannelCore::Selection {
 public:
  explicit Selection(std::span<Case> cases) noexcept : cases_(cases) {
    for (Case& each : cases_) each.inTurn = &each;
  }

  // Shuffles the cases as it goes. Rotating would favour those after a gap.
  Case* tryEachAlone() {
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      const std::size_t left = cases_.size() - i;
      if (left > 1)
        std::swap(cases_[i].inTurn, cases_[i + ((randomBits() >> 32) * left >> 32)].inTurn);
      Case& next = *cases_[i].inTurn;
      if (hasHappened(next)) return &next;
      if (!next.channel) continue;
      Wakeups wakeups;
      ItemLock items(*next.channel, next.sends);
      if (attempt(next, wakeups, items)) return &next;
    }
    return nullptr;
  }

  void lock() noexcept {
    borrowed_ = ItemLock::Borrowed::queueLock;
    if (std::ranges::all_of(cases_, [](const Case& each) {
          return !each.channel || each.channel->buffer_.type().plain;
        })) {
      lockChannels();
      if (std::ranges::none_of(cases_, [](const Case& each) {
            return each.channel && ItemLock::needsMutex(*each.channel, each.sends);
          }))
        return;
      unlock();
    }
    borrowed_ = ItemLock::Borrowed::mutex;
    lockChannels();
  }

  void unlock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    for (Case& each : cases_) {
      if (!std::exchange(each.hasLocked, false)) continue;
      if (borrowed_ == ItemLock::Borrowed::mutex) {
        each.channel->unlockItems();
      } else {
        each.channel->queueLock_.unlock();
      }
    }
  }

  // The caller of these functions must have called `lock`.

  Case* tryEach(Wakeups& wakeups) {
    for (const Case& each : cases_) {
      Case& next = *each.inTurn;
      if (hasHappened(next)) return &next;
      if (!next.channel) continue;
      ItemLock items(*next.channel, borrowed_);
      if (attempt(next, wakeups, items)) return &next;
    }
    return nullptr;
  }

  // Parks in every queue. Returns the chosen case, or null if the caller must try again.
  Case* wait(Parker& self, std::unique_lock<Selection>& held) {
    Case& soonest = *std::min_element(
        cases_.begin(), cases_.end(),
        [](const Case& a, const Case& b) { return a.deadline.when() < b.deadline.when(); });
    const WaitTicket ticket = self.arm(WaitReason::select, Cancellable::yes);
    for (Case& each : cases_) {
      static_assert(sizeof(Waiter) <= sizeof each.waiter && alignof(Waiter) <= alignof(void*));
      Waiter& waiter = *::new (each.waiter.data()) Waiter(self, each.payload);
      waiter.ticket = ticket;
      if (each.event) each.event->enqueue(each.payload, waiter);
      if (!each.channel) continue;
      ItemLock items(*each.channel, borrowed_);
      each.channel->enqueue(queueOf(each), waiter, items);
    }
    held.unlock();
    const WaitOutcome outcome = self.park(soonest.deadline);

    Case* chosen = outcome == WaitOutcome::timedOut ? &soonest : nullptr;
    for (Case& each : cases_) {
      Waiter& waiter = *std::launder(reinterpret_cast<Waiter*>(each.waiter.data()));
      if (each.event) each.event->leave(each.payload, waiter);
      if (each.channel) leaveQueue(queueOf(each), waiter, each.channel->queueLock_);
      if (waiter.served) chosen = &each;
    }
    if (outcome == WaitOutcome::cancelled) self.throwCancelled();
    return chosen;
  }

 private:
  static WaitQueue& queueOf(const Case& each) noexcept {
    return each.sends ? each.channel->senders_ : each.channel->receivers_;
  }

  static bool hasHappened(const Case& each) noexcept {
    return each.event && each.event->hasHappened(each.payload);
  }

  static bool attempt(Case& each, Wakeups& wakeups, ItemLock& items) {
    const Attempt result = each.sends ? each.channel->trySend(each.payload, wakeups, items)
                                      : each.channel->tryReceive(each.payload, wakeups, items);
    each.closed = result == Attempt::closed;
    return result != Attempt::mustWait;
  }

  // There are few cases, so this sorts by searching and allocates nothing.
  void lockChannels() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    constexpr std::less<const ChannelCore*> before;
    for (const ChannelCore* last = nullptr;;) {
      Case* next = nullptr;
      for (Case& each : cases_) {
        if (before(last, each.channel) && (!next || before(each.channel, next->channel)))
          next = &each;
      }
      if (!next) return;
      if (borrowed_ == ItemLock::Borrowed::mutex) {
        next->channel->lockItems();
      } else {
        next->channel->queueLock_.lock();
      }
      next->hasLocked = true;
      last = next->channel;
    }
  }

  std::span<Case> cases_;
  ItemLock::Borrowed borrowed_ = ItemLock::Borrowed::mutex;
};

[[gnu::flatten]] std::size_t ChannelCore::select(std::span<Case> cases) {
  for (Selection selection(cases);;) {
    Parker& self = Parker::enterWait();
    const Case* chosen = selection.tryEachAlone();
    if (!chosen) {
      Wakeups wakeups;
      std::unique_lock held(selection);
      chosen = selection.tryEach(wakeups);
      if (!chosen) chosen = selection.wait(self, held);
    }
    if (chosen) return static_cast<std::size_t>(chosen - cases.data());
  }
}

}  // namespace weft::detail
