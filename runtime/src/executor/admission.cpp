#include "admission.hpp"

#include <array>
#include <new>

#include "executor_core.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

// What a start costs on top of its time, so that the briefest tasks are shared out by number.
constexpr nanoseconds costOfAStart = 1ms;

constexpr nanoseconds minOverloadTime = 1s;
constexpr double calmPressure = 0.5;

double overWeight(nanoseconds time, const Admission::Member& member) noexcept {
  return static_cast<double>(time.count()) / member.weight;
}

double slotTimeAt(nanoseconds now, const Admission::Member& member) noexcept {
  return member.slotTime +
         static_cast<double>(member.running) * overWeight(now - member.accruedAt, member);
}

template <class T>
double ratio(T part, T whole) noexcept {
  return static_cast<double>(part) / static_cast<double>(std::max<T>(whole, 1));
}

}  // namespace

Admission& Admission::instance() noexcept {
  // Never destroyed, since tenants may be static.
  alignas(Admission) static std::array<std::byte, sizeof(Admission)> memory;
  static auto* const admission = ::new (memory.data()) Admission;
  return *admission;
}

void Admission::runClock() noexcept {
  if (limits_.maxRunning == SIZE_MAX) return;
  const Clock::time_point before = std::exchange(clockReadAt_, Clock::now());
  if (!hasSlot() && (queued_ != 0 || submitters_ != 0)) contendedTime_ += clockReadAt_ - before;
}

void Admission::countSubmitter(int change) noexcept {
  lock_.assertHeld();
  runClock();
  submitters_ += change;
}

void Admission::accrue(Member& member) noexcept {
  runClock();
  member.slotTime = slotTimeAt(contendedTime_, member);
  member.accruedAt = contendedTime_;
}

void Admission::update(Member& member, const Demand& demand) noexcept {
  lock_.assertHeld();
  if (demand.running != member.running || demand.queued != member.queued) accrue(member);
  if (member.queued != 0) waitingWeight_ -= member.weight;
  if (demand.queued != 0) waitingWeight_ += member.weight;
  running_ += demand.running - std::exchange(member.running, demand.running);
  queued_ += demand.queued - std::exchange(member.queued, demand.queued);

  const bool limited = limits_.maxRunning != SIZE_MAX;
  if (limited && demand.hasOwnSlot && (demand.queued != 0 || demand.hasSubmitters) &&
      !member.slotRank.ranked())
    wantingSlots_.place(member.slotRank, member, member.slotTime);
  if (demand.hasSubmitters) {
    wantingCapacity_.place(member.capacityRank, member,
                           ratio<std::size_t>(member.queued, member.weight));
  } else {
    wantingCapacity_.remove(member.capacityRank);
  }
  if (demand.queuedSince && (demand.hasOwnSlot || !limited)) {
    byOldestTask_.place(member.ageRank, member, *demand.queuedSince);
  } else {
    byOldestTask_.remove(member.ageRank);
  }
}

// The slot time by which the tenant is ahead is counted again at the new weight.
void Admission::setWeight(Member& member, unsigned weight) noexcept {
  lock_.assertHeld();
  accrue(member);
  member.slotTime = present_ + std::max(member.slotTime - present_, 0.0) * member.weight / weight;
  if (member.queued != 0) waitingWeight_ = waitingWeight_ - member.weight + weight;
  member.weight = weight;
  if (member.slotRank.ranked()) wantingSlots_.place(member.slotRank, member, member.slotTime);
}

ExecutorCore* Admission::pickForSlot() noexcept {
  lock_.assertHeld();
  runClock();
  while (const auto* first = wantingSlots_.first()) {
    Member& next = first->item();
    const double slotTime = slotTimeAt(contendedTime_, next);
    if (!next.executor.canUseSlot()) {
      wantingSlots_.remove(next.slotRank);
    } else if (slotTime > first->key()) {
      wantingSlots_.place(next.slotRank, next, slotTime);
    } else {
      // A tenant that has not been waiting goes first this once, and banks no more than that.
      next.slotTime += std::max(present_ - slotTime, 0.0) + overWeight(costOfAStart, next);
      present_ = std::max(present_, slotTime);
      return &next.executor;
    }
  }
  return nullptr;
}

// If the first that has capacity of its own is refused by `mayQueue`, so are all after it.
ExecutorCore* Admission::pickForCapacity() noexcept {
  lock_.assertHeld();
  while (const auto* first = wantingCapacity_.first()) {
    Member& next = first->item();
    if (next.executor.couldQueueForSubmitter()) return mayQueue(next) ? &next.executor : nullptr;
    wantingCapacity_.remove(next.capacityRank);
  }
  return nullptr;
}

nanoseconds Admission::oldestWait() const noexcept {
  lock_.assertHeld();
  const auto* oldest = byOldestTask_.first();
  return oldest ? Clock::now() - oldest->key() : 0ns;
}

bool Admission::mayQueue(const Member& member) const noexcept {
  lock_.assertHeld();
  const bool tooLong = queued_ >= limits_.maxQueued;
  const bool tooSlow = limits_.limitsDelay() && oldestWait() > limits_.maxQueueDelay;
  if (!tooLong && !tooSlow) return true;
  const std::uint64_t weights = waitingWeight_ + (member.queued == 0 ? member.weight : 0);
  const auto whole = static_cast<double>(std::min(queued_, limits_.maxQueued));
  return static_cast<double>(member.queued) * static_cast<double>(weights) < whole * member.weight;
}

double Admission::pressure(nanoseconds oldest) const noexcept {
  if (limits_.maxQueued == 0) return ratio(running_, limits_.maxRunning);
  const double byLength = limits_.maxQueued == SIZE_MAX ? 0 : ratio(queued_, limits_.maxQueued);
  if (limits_.limitsDelay())
    return std::max(byLength, ratio(oldest.count(), limits_.maxQueueDelay.count()));
  return limits_.maxQueued == SIZE_MAX ? std::chrono::duration<double>(oldest).count() : byLength;
}

LoadSnapshot Admission::snapshot() {
  LoadSnapshot load;
  std::vector<SharedName> names;
  UniqueLock held(lock_);
  while (names.capacity() < memberCount_) {
    const std::size_t count = memberCount_;
    held.unlock();
    names.reserve(count);
    load.tenants.reserve(names.capacity());
    held.lock();
  }
  const Clock::time_point now = Clock::now();
  load.running = running_;
  load.queued = queued_;
  load.oldestWait = oldestWait();
  load.pressure = pressure(load.oldestWait);
  if (load.pressure >= 1) lastOverload_ = now;
  if (lastOverload_ && now - *lastOverload_ >= minOverloadTime && load.pressure <= calmPressure) {
    lastOverload_.reset();
  }
  load.overloaded = lastOverload_.has_value();
  for (Member* member = members_.front(); member; member = Members::next(*member)) {
    std::optional<TenantLoad> figures = member->executor.load(now);
    if (!figures) continue;
    load.tenants.push_back(std::move(*figures));
    names.push_back(member->executor.sharedName());
  }
  held.unlock();
  for (std::size_t i = 0; i < names.size(); ++i) load.tenants[i].name = *names[i];
  return load;
}

}  // namespace weft::detail

weft::LoadSnapshot weft::loadSnapshot() {
  detail::Scheduler::instance();
  return detail::Admission::instance().snapshot();
}
