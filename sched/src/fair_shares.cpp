#include "fair_shares.hpp"

#include "clock_source.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using Time = FairShares::Time;

// A turn is paid for in advance, so that the next carrier to choose sees that it has been given.
constexpr Time usualTurn = 1ms;
// Time that nobody else could use is held against a tenant only up to this.
constexpr Time longestDebt = 20ms;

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

void FairShares::push(Fiber& fiber, const Carrier* tiedTo) noexcept {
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
  if (victim) victim->pulse().sliceOver.store(true, std::memory_order_relaxed);
}

Fiber* FairShares::pop(Tenant& tenant, std::size_t carrier) noexcept {
  Tenant::Tied& tied = tenant.tied_[carrier];
  for (std::size_t priority = priorityCount; priority-- > 0;) {
    FiberList& own = tied.fibers[priority];
    FiberList& movable = tenant.movable_[priority];
    if (own.empty() && movable.empty()) continue;
    tied.hadLastTurn = !own.empty() && (movable.empty() || !tied.hadLastTurn);
    (tied.hadLastTurn ? seats_[carrier].tied : movable_).fetch_sub(1);
    --tenant.queued_;
    return (tied.hadLastTurn ? own : movable).popFront();
  }
  return nullptr;
}

Fiber* FairShares::seatNext(std::size_t carrier) noexcept {
  const RealTime now = RealClock::now();
  const std::lock_guard held(lock_);
  for (Tenant* tenant : order_) {
    Fiber* fiber = pop(*tenant, carrier);
    if (!fiber) continue;
    present_ = std::max(present_, (*order_.begin())->virtualTime_);
    advance(*tenant,
            std::min(tenant->virtualTime_, present_ + inVirtualTime(longestDebt, tenant->weight_)) +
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
  account.used_.store(account.used() + time, std::memory_order_relaxed);
  if (account.used() < account.limit_) return;
  if (Timer* alarm = account.alarm_.exchange(nullptr))
    scheduler_.delay().arm(*alarm, Clock::now(), 0);
}

void FairShares::chargeUntilNow(Seat& seat, Time refund) noexcept {
  const RealTime now = clock_source::frozen() ? seat.chargedUntil : RealClock::now();
  charge(*seat.account, now - std::exchange(seat.chargedUntil, now), refund);
}

Time FairShares::unseat(std::size_t carrier, bool gaveWay) noexcept {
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

void FairShares::tick() noexcept {
  if (seated_.load() == 0) return;
  const std::lock_guard held(lock_);
  for (std::size_t i = 0; i < seats_.size(); ++i) {
    if (!seats_[i].account) continue;
    chargeUntilNow(seats_[i], {});
    scheduler_.carrier(i).pulse().sliceOver.store(true, std::memory_order_relaxed);
  }
}

}  // namespace weft::detail
