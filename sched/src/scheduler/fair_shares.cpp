#include "fair_shares.hpp"

#include <algorithm>

#include "sched/src/base/clock_source.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using Time = FairShares::Time;

// A tenant falls behind while its fibers are affine to other carriers. It keeps at most this much
// credit.
constexpr Time maxCredit = 20ms;
// A started fiber may hold a lock or a concurrency slot, so higher priorities overtake it at most
// this many times in a row.
constexpr unsigned maxPassedOver = 16;
// The runs of fibers that wait are mostly far shorter than a preempted one's.
constexpr unsigned maxOvertakingPreempted = 256;

// A runaway that could run only in the place of other work gets one slice in this long.
constexpr auto runawayInterval = 200ms;

double inVirtualTime(Time time, double weight) noexcept {
  return static_cast<double>(time.count()) / weight;
}

bool anyFibersIn(const std::array<FiberList, priorityCount>& lists) noexcept {
  return !std::ranges::all_of(lists, &FiberList::empty);
}

}  // namespace

// Sets the tenant's virtual time, and puts it into just those orders for which it has fibers.
void FairShares::advance(Tenant& tenant, double virtualTime) noexcept {
  tenant.virtualTime_ = virtualTime;
  auto rank = [&](Tenant::Order& order, Tenant::Order::Entry& entry, bool belongs) {
    if (belongs) return order.place(entry, tenant, virtualTime);
    order.remove(entry);
  };
  const bool preempted = anyFibersIn(tenant.preempted_);
  rank(preemptedOrder_, tenant.preemptedRank_, preempted);
  rank(movableOrder_, tenant.movableRank_, preempted || anyFibersIn(tenant.movable_));
  if (!std::exchange(tenant.mayHaveAffine_, false)) return;
  for (std::size_t i = 0; i < tenant.affine_.size(); ++i) {
    Tenant::AffineQueues& affine = tenant.affine_[i];
    rank(slots_[i].affineOrder, affine.rank, anyFibersIn(affine.fibers));
    if (affine.rank.ranked()) tenant.mayHaveAffine_ = true;
  }
}

// Returns the tenant with the least virtual time among those with movable fibers and those in
// `affine`, which may be null.
Tenant* FairShares::firstFor(const Tenant::Order* affine) const noexcept {
  const Tenant::Order::Entry* first = movableOrder_.first();
  const Tenant::Order::Entry* own = affine ? affine->first() : nullptr;
  if (own && (!first || *own < *first)) first = own;
  return first ? &first->item() : nullptr;
}

// The time by which the tenant is ahead is counted again at the new weight.
void FairShares::setWeight(Tenant& tenant, unsigned weight) noexcept {
  const LockGuard held(lock_);
  const double lead = std::max(tenant.virtualTime_ - present_, 0.0) * tenant.weight_;
  tenant.weight_ = weight;
  advance(tenant, present_ + lead / tenant.weight_);
}

[[gnu::noinline]] void FairShares::push(Fiber& fiber, const CoreShared* home) noexcept {
  Tenant& tenant = fiber.account()->tenant_;
  const auto priority = static_cast<std::size_t>(fiber.account()->priority_);
  const LockGuard held(lock_);
  const bool preempted = fiber.flags().has(SwitchFlags::preempted);
  if (!home && preempted && fiber.isRunaway()) {
    if (runaways_.empty()) lastRunawayRun_ = RealClock::now();
    runaways_.pushBack(fiber);
    queuedRunaways_.fetch_add(1);
    return;
  }
  (home ? slots_[home->index()].affine : movable_).fetch_add(1);
  if (home && home->isSpare()) return slots_[home->index()].affineToSpare.pushBack(fiber);
  Tenant::ByPriority& movable = preempted ? tenant.preempted_ : tenant.movable_;
  (home ? tenant.affine_[home->index()].fibers : movable)[priority].pushBack(fiber);
  if (home) tenant.mayHaveAffine_ = true;
  if (tenant.queued_++ != 0) return advance(tenant, tenant.virtualTime_);
  advance(tenant, std::max(tenant.virtualTime_, present_));
  if (tenant.running_ == 0 &&
      firstFor(home ? &slots_[home->index()].affineOrder : nullptr) == &tenant)
    preemptFor(tenant, home);
}

// If tenants have all the carriers, the one that is furthest ahead is told to yield.
void FairShares::preemptFor(const Tenant& newcomer, const CoreShared* home) noexcept {
  if (!home && running_.load() < scheduler_.carrierCount()) return;
  CoreShared* victim = nullptr;
  double furthest = newcomer.virtualTime_;
  for (std::size_t i = 0; i < scheduler_.coresInUse(); ++i) {
    CoreShared& carrier = scheduler_.core(i);
    const Account* running = slots_[i].account;
    if (!running || carrier.stuck() || (home && home != &carrier)) continue;
    if (running->tenant_.virtualTime_ <= furthest) continue;
    furthest = running->tenant_.virtualTime_;
    victim = &carrier;
  }
  if (victim) victim->sliceExpired.store(true, std::memory_order_relaxed);
}

// The tenant must have a fiber for this carrier.
std::size_t FairShares::nextPriority(Tenant& tenant, const Tenant::AffineQueues& affine) noexcept {
  std::size_t chosen = priorityCount;
  for (std::size_t priority = priorityCount; priority-- > 0;) {
    for (const Fiber* first : {affine.fibers[priority].front(), tenant.movable_[priority].front(),
                               tenant.preempted_[priority].front()}) {
      if (!first || chosen == priority) continue;
      if (chosen == priorityCount) {
        chosen = priority;
      } else if ((first->started() || first->cancelled()) &&
                 ++tenant.passedOver_[priority] > maxPassedOver) {
        tenant.passedOver_[priority] = 0;
        return priority;
      }
    }
  }
  return chosen;
}

Fiber* FairShares::pop(Tenant& tenant, std::size_t carrier) noexcept {
  Tenant::AffineQueues none;
  Tenant::AffineQueues& affine = carrier < tenant.affine_.size() ? tenant.affine_[carrier] : none;
  const std::size_t priority = nextPriority(tenant, affine);
  WEFT_ASSERT(priority != priorityCount);
  FiberList& own = affine.fibers[priority];
  const bool preemptedAreDue =
      !tenant.preempted_[priority].empty() &&
      (tenant.movable_[priority].empty() || ++tenant.preemptedPassedOver_ > maxOvertakingPreempted);
  if (preemptedAreDue) tenant.preemptedPassedOver_ = 0;
  FiberList& movable = (preemptedAreDue ? tenant.preempted_ : tenant.movable_)[priority];
  affine.ranLast = !own.empty() && (movable.empty() || !affine.ranLast);
  (affine.ranLast ? slots_[carrier].affine : movable_).fetch_sub(1);
  --tenant.queued_;
  return (affine.ranLast ? own : movable).popFront();
}

Fiber* FairShares::pickNext(std::size_t carrier) noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  const RealTime now = RealClock::now();
  const LockGuard held(lock_);
  if (Fiber* fiber = slots_[carrier].affineToSpare.popFront()) {
    slots_[carrier].affine.fetch_sub(1);
    return beginRun(*fiber, carrier, now);
  }
  Tenant* tenant = firstFor(&slots_[carrier].affineOrder);
  if (!tenant) return nullptr;
  present_ = std::max(present_, tenant->virtualTime_);
  return beginRun(*pop(*tenant, carrier), carrier, now);
}

Fiber* FairShares::pickPreempted(std::size_t carrier) noexcept {
  if (Fiber* fiber = hasRunaways() ? pickRunaway(carrier) : nullptr) return fiber;
  if (!hasMovable()) return nullptr;
  const RealTime now = RealClock::now();
  const LockGuard held(lock_);
  if (!preemptedOrder_.first()) return nullptr;
  Tenant& tenant = preemptedOrder_.first()->item();
  movable_.fetch_sub(1);
  --tenant.queued_;
  return beginRun(*std::ranges::find_if_not(tenant.preempted_, &FiberList::empty)->popFront(),
                  carrier, now);
}

Fiber* FairShares::pickRunaway(std::size_t carrier) noexcept {
  const RealTime now = RealClock::now();
  const LockGuard held(lock_);
  runawayIsDue_.store(false);
  Fiber* fiber = runaways_.popFront();
  if (!fiber) return nullptr;
  queuedRunaways_.fetch_sub(1);
  lastRunawayRun_ = now;
  return beginRun(*fiber, carrier, now);
}

Fiber* FairShares::beginRun(Fiber& fiber, std::size_t carrier, RealTime now) noexcept {
  Tenant& tenant = fiber.account()->tenant_;
  advance(tenant,
          std::max(tenant.virtualTime_, present_ - inVirtualTime(maxCredit, tenant.weight_)) +
              inVirtualTime(nominalSlice, tenant.weight_));
  ++tenant.running_;
  running_.fetch_add(1);
  RunningSlot& slot = slots_[carrier];
  slot.account = fiber.account();
  slot.since = slot.chargedUntil = now;
  return &fiber;
}

void FairShares::charge(Account& account, Time time, Time refund) noexcept {
  Tenant& tenant = account.tenant_;
  advance(tenant, tenant.virtualTime_ + inVirtualTime(time - refund, tenant.weight_));
  tenant.used_.store(tenant.used() + time, std::memory_order_relaxed);  // Only a figure.
  for (Account* own : {&account, account.outer_}) {
    if (!own) continue;
    own->used_.store(own->used() + time, std::memory_order_relaxed);
    if (!own->alarm_.load() || own->used() < own->limit_) continue;
    if (Timer* alarm = own->alarm_.exchange(nullptr))
      scheduler_.delay().arm(*alarm, Clock::now(), 0);
  }
}

void FairShares::chargeUntilNow(RunningSlot& slot, Time refund) noexcept {
  const RealTime now = clock_source::frozen() ? slot.chargedUntil : RealClock::now();
  charge(*slot.account, now - std::exchange(slot.chargedUntil, now), refund);
}

Time FairShares::chargeAndRelease(std::size_t carrier, bool yielded) noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  RunningSlot& slot = slots_[carrier];
  const LockGuard held(lock_);
  chargeUntilNow(slot, nominalSlice);
  Time ran = slot.chargedUntil - slot.since;
  if (clock_source::frozen()) {
    ran = yielded ? nominalSlice : 1us;
    charge(*slot.account, ran, {});
  }
  --slot.account->tenant_.running_;
  slot.account = nullptr;
  slot.cancelled.store(false, std::memory_order_relaxed);
  running_.fetch_sub(1);
  return ran;
}

void FairShares::settle(std::size_t carrier) noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  const LockGuard held(lock_);
  if (slots_[carrier].account) chargeUntilNow(slots_[carrier], {});
}

void FairShares::showTo(QueuedFibers& seen) noexcept {
  const LockGuard held(lock_);
  for (const Tenant::Order::Entry& tenant : movableOrder_) {
    for (const FiberList& fibers : tenant.item().movable_) fibers.showTo(seen);
  }
}

void FairShares::tick(RealTime now) noexcept {
  if (!anyRunning() && !hasRunaways()) return;
  const LockGuard held(lock_);
  if (hasRunaways() && now - lastRunawayRun_ >= runawayInterval) runawayIsDue_.store(true);
  for (std::size_t i = 0; i < scheduler_.coresInUse(); ++i) {
    if (!slots_[i].account) continue;
    chargeUntilNow(slots_[i], {});
    const Account& account = *slots_[i].account;
    slots_[i].cancelled.store(account.owner_.cancelled() || account.overdrawnFor(account.owner_),
                              std::memory_order_relaxed);
    scheduler_.core(i).sliceExpired.store(true, std::memory_order_relaxed);
  }
}

}  // namespace weft::detail
