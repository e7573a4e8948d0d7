#include "fair_shares.hpp"

#include "sched/src/base/clock_source.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using Time = FairShares::Time;

// A turn is paid for in advance, so that the next carrier to choose sees that it has been given.
constexpr Time usualTurn = 1ms;
// A tenant falls behind while its fibers are tied to other carriers. It keeps only this much of
// that.
constexpr Time longestCredit = 20ms;
// A started fiber may hold a lock or a place, so it is passed over for higher ones only this often.
constexpr unsigned mostPassedOver = 16;

double inVirtualTime(Time time, double weight) noexcept {
  return static_cast<double>(time.count()) / weight;
}

}  // namespace

Tenant::Tenant(unsigned weight, std::size_t carriers) : weight_(weight), tied_(carriers) {
  Order spare{this};
  node_ = spare.extract(spare.begin());
}

void FairShares::advance(Tenant& tenant, double virtualTime) noexcept {
  if (tenant.node_.empty()) tenant.node_ = order_.extract(tenant.position_);
  tenant.virtualTime_ = virtualTime;
  if (tenant.queued_ != 0) tenant.position_ = order_.insert(std::move(tenant.node_));
}

[[gnu::noinline]] void FairShares::push(Fiber& fiber, const Carrier* tiedTo) noexcept {
  Tenant& tenant = fiber.account()->tenant_;
  const auto priority = static_cast<std::size_t>(fiber.account()->priority_);
  const std::lock_guard held(lock_);
  (tiedTo ? tenant.tied_[tiedTo->index()].fibers : tenant.movable_)[priority].pushBack(fiber);
  (tiedTo ? seats_[tiedTo->index()].tied : movable_).fetch_add(1);
  if (tenant.queued_++ != 0) return;
  advance(tenant, std::max(tenant.virtualTime_, present_));
  if (tenant.seated_ == 0 && tenant.position_ == order_.begin()) makeRoomFor(tenant, tiedTo);
}

// If tenants have all the carriers, the one that is furthest ahead gives way now.
void FairShares::makeRoomFor(const Tenant& newcomer, const Carrier* tiedTo) noexcept {
  if (!tiedTo && seated_.load() < seats_.size()) return;
  Carrier* victim = nullptr;
  double furthest = newcomer.virtualTime_;
  for (std::size_t i = 0; i < seats_.size(); ++i) {
    Carrier& carrier = scheduler_.carrier(i);
    const Account* seated = seats_[i].account;
    if (!seated || carrier.stuck() || (tiedTo && tiedTo != &carrier)) continue;
    if (seated->tenant_.virtualTime_ <= furthest) continue;
    furthest = seated->tenant_.virtualTime_;
    victim = &carrier;
  }
  if (victim) victim->sliceExpired.store(true, std::memory_order_relaxed);
}

// Returns `priorityCount` if it has nothing for this carrier.
std::size_t FairShares::priorityInTurn(Tenant& tenant, const Tenant::Tied& tied) noexcept {
  std::size_t chosen = priorityCount;
  for (std::size_t priority = priorityCount; priority-- > 0;) {
    for (const Fiber* first : {tied.fibers[priority].front(), tenant.movable_[priority].front()}) {
      if (!first || chosen == priority) continue;
      if (chosen == priorityCount) {
        chosen = priority;
      } else if ((first->started() || first->cancelled()) &&
                 ++tenant.passedOver_[priority] > mostPassedOver) {
        tenant.passedOver_[priority] = 0;
        return priority;
      }
    }
  }
  return chosen;
}

Fiber* FairShares::pop(Tenant& tenant, std::size_t carrier) noexcept {
  Tenant::Tied& tied = tenant.tied_[carrier];
  const std::size_t priority = priorityInTurn(tenant, tied);
  if (priority == priorityCount) return nullptr;
  FiberList& own = tied.fibers[priority];
  FiberList& movable = tenant.movable_[priority];
  tied.hadLastTurn = !own.empty() && (movable.empty() || !tied.hadLastTurn);
  (tied.hadLastTurn ? seats_[carrier].tied : movable_).fetch_sub(1);
  --tenant.queued_;
  return (tied.hadLastTurn ? own : movable).popFront();
}

Fiber* FairShares::pickNext(std::size_t carrier) noexcept {
  const RealTime now = RealClock::now();
  const std::lock_guard held(lock_);
  for (Tenant* tenant : order_) {
    Fiber* fiber = pop(*tenant, carrier);
    if (!fiber) continue;
    present_ = std::max(present_, tenant->virtualTime_);
    advance(*tenant, std::max(tenant->virtualTime_,
                              present_ - inVirtualTime(longestCredit, tenant->weight_)) +
                         inVirtualTime(usualTurn, tenant->weight_));
    ++tenant->seated_;
    seated_.fetch_add(1);
    Seat& seat = seats_[carrier];
    seat.account = fiber->account();
    seat.since = seat.chargedUntil = now;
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

void FairShares::chargeUntilNow(Seat& seat, Time refund) noexcept {
  const RealTime now = clock_source::frozen() ? seat.chargedUntil : RealClock::now();
  charge(*seat.account, now - std::exchange(seat.chargedUntil, now), refund);
}

Time FairShares::chargeAndRelease(std::size_t carrier, bool gaveWay) noexcept {
  Seat& seat = seats_[carrier];
  const std::lock_guard held(lock_);
  chargeUntilNow(seat, usualTurn);
  Time sat = seat.chargedUntil - seat.since;
  if (clock_source::frozen()) charge(*seat.account, sat = gaveWay ? usualTurn : 1us, {});
  --std::exchange(seat.account, nullptr)->tenant_.seated_;
  seated_.fetch_sub(1);
  return sat;
}

void FairShares::settle(std::size_t carrier) noexcept {
  const std::lock_guard held(lock_);
  if (seats_[carrier].account) chargeUntilNow(seats_[carrier], {});
}

void FairShares::showTo(QueuedFibers& seen) noexcept {
  const std::lock_guard held(lock_);
  for (const Tenant* tenant : order_) {
    for (const FiberList& fibers : tenant->movable_) fibers.showTo(seen);
  }
}

void FairShares::tick() noexcept {
  if (seated_.load() == 0) return;
  const std::lock_guard held(lock_);
  for (std::size_t i = 0; i < seats_.size(); ++i) {
    if (!seats_[i].account) continue;
    chargeUntilNow(seats_[i], {});
    scheduler_.carrier(i).sliceExpired.store(true, std::memory_order_relaxed);
  }
}

}  // namespace weft::detail
