#include "fair_shares.hpp"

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

double inVirtualTime(Time time, double weight) noexcept {
  return static_cast<double>(time.count()) / weight;
}

}  // namespace

Tenant::Tenant(unsigned weight, std::size_t carriers) : weight_(weight), affine_(carriers) {
  Order spare{this};
  node_ = spare.extract(spare.begin());
}

void FairShares::advance(Tenant& tenant, double virtualTime) noexcept {
  if (tenant.node_.empty()) tenant.node_ = order_.extract(tenant.position_);
  tenant.virtualTime_ = virtualTime;
  if (tenant.queued_ != 0) tenant.position_ = order_.insert(std::move(tenant.node_));
}

[[gnu::noinline]] void FairShares::push(Fiber& fiber, const CoreShared* home) noexcept {
  Tenant& tenant = fiber.account()->tenant_;
  const auto priority = static_cast<std::size_t>(fiber.account()->priority_);
  const LockGuard held(lock_);
  (home ? tenant.affine_[home->index()].fibers : tenant.movable_)[priority].pushBack(fiber);
  (home ? slots_[home->index()].affine : movable_).fetch_add(1);
  if (tenant.queued_++ != 0) return;
  advance(tenant, std::max(tenant.virtualTime_, present_));
  if (tenant.running_ == 0 && tenant.position_ == order_.begin()) preemptFor(tenant, home);
}

// If tenants have all the carriers, the one that is furthest ahead is told to yield.
void FairShares::preemptFor(const Tenant& newcomer, const CoreShared* home) noexcept {
  if (!home && running_.load() < slots_.size()) return;
  CoreShared* victim = nullptr;
  double furthest = newcomer.virtualTime_;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    CoreShared& carrier = scheduler_.core(i);
    const Account* running = slots_[i].account;
    if (!running || carrier.stuck() || (home && home != &carrier)) continue;
    if (running->tenant_.virtualTime_ <= furthest) continue;
    furthest = running->tenant_.virtualTime_;
    victim = &carrier;
  }
  if (victim) victim->sliceExpired.store(true, std::memory_order_relaxed);
}

// Returns `priorityCount` if the tenant has nothing for this carrier.
std::size_t FairShares::nextPriority(Tenant& tenant, const Tenant::AffineQueues& affine) noexcept {
  std::size_t chosen = priorityCount;
  for (std::size_t priority = priorityCount; priority-- > 0;) {
    for (const Fiber* first :
         {affine.fibers[priority].front(), tenant.movable_[priority].front()}) {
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
  Tenant::AffineQueues& affine = tenant.affine_[carrier];
  const std::size_t priority = nextPriority(tenant, affine);
  if (priority == priorityCount) return nullptr;
  FiberList& own = affine.fibers[priority];
  FiberList& movable = tenant.movable_[priority];
  affine.ranLast = !own.empty() && (movable.empty() || !affine.ranLast);
  (affine.ranLast ? slots_[carrier].affine : movable_).fetch_sub(1);
  --tenant.queued_;
  return (affine.ranLast ? own : movable).popFront();
}

Fiber* FairShares::pickNext(std::size_t carrier) noexcept {
  WEFT_ASSERT(&scheduler_.core(carrier) == CarrierHead::current());
  const RealTime now = RealClock::now();
  const LockGuard held(lock_);
  for (Tenant* tenant : order_) {
    Fiber* fiber = pop(*tenant, carrier);
    if (!fiber) continue;
    present_ = std::max(present_, tenant->virtualTime_);
    advance(*tenant,
            std::max(tenant->virtualTime_, present_ - inVirtualTime(maxCredit, tenant->weight_)) +
                inVirtualTime(nominalSlice, tenant->weight_));
    ++tenant->running_;
    running_.fetch_add(1);
    RunningSlot& slot = slots_[carrier];
    slot.account = fiber->account();
    slot.since = slot.chargedUntil = now;
    return fiber;
  }
  return nullptr;
}

void FairShares::charge(Account& account, Time time, Time refund) noexcept {
  Tenant& tenant = account.tenant_;
  advance(tenant, tenant.virtualTime_ + inVirtualTime(time - refund, tenant.weight_));
  tenant.used_.store(tenant.used() + time, std::memory_order_relaxed);  // Only a figure.
  for (Account* own : {&account, account.outer_}) {
    if (!own) continue;
    own->used_.store(own->used() + time, std::memory_order_relaxed);
    Timer* alarm = own->used() < own->limit_ ? nullptr : own->alarm_.exchange(nullptr);
    if (alarm) scheduler_.delay().arm(*alarm, Clock::now(), 0);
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
  for (const Tenant* tenant : order_) {
    for (const FiberList& fibers : tenant->movable_) fibers.showTo(seen);
  }
}

void FairShares::tick() noexcept {
  if (running_.load() == 0) return;
  const LockGuard held(lock_);
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].account) continue;
    chargeUntilNow(slots_[i], {});
    scheduler_.core(i).sliceExpired.store(true, std::memory_order_relaxed);
  }
}

}  // namespace weft::detail
