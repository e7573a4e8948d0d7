#include "admission.hpp"

#include <type_traits>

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
  static_assert(std::is_trivially_destructible_v<Admission>, "tenants may be static");
  static constinit Admission admission;
  return admission;
}

void Admission::runClock() noexcept {
  if (limits_.maxRunning == SIZE_MAX) return;
  const Clock::time_point before = std::exchange(clockReadAt_, Clock::now());
  if (!hasSlot() && (queued_ != 0 || hasSubmitters())) contendedTime_ += clockReadAt_ - before;
}

void Admission::countSubmitter(int change) noexcept {
  lock_.assertHeld();
  runClock();
  submitters_ += change;
}

void Admission::update(Member& member, std::size_t running, std::size_t queued) noexcept {
  lock_.assertHeld();
  if (running == member.running && queued == member.queued) return;
  runClock();
  member.slotTime = slotTimeAt(contendedTime_, member);
  member.accruedAt = contendedTime_;
  if (member.queued == 0 && queued != 0) {
    quiet_.remove(member);
    waiting_.pushBack(member);
    waitingWeight_ += member.weight;
  } else if (member.queued != 0 && queued == 0) {
    waiting_.remove(member);
    quiet_.pushBack(member);
    waitingWeight_ -= member.weight;
  }
  running_ += running - std::exchange(member.running, running);
  queued_ += queued - std::exchange(member.queued, queued);
}

ExecutorCore* Admission::pickNext(bool (ExecutorCore::*wants)() const noexcept) noexcept {
  lock_.assertHeld();
  runClock();
  Member* next = nullptr;
  double minSlotTime = 0;
  for (const Members* list : {&waiting_, &quiet_}) {
    for (Member* member = list->front(); member; member = Members::next(*member)) {
      const double slotTime = slotTimeAt(contendedTime_, *member);
      if ((next && slotTime >= minSlotTime) || !(member->executor.*wants)()) continue;
      next = member;
      minSlotTime = slotTime;
    }
    if (!hasSubmitters()) break;
  }
  if (!next) return nullptr;
  // A tenant that has not been waiting goes first this once, and banks no more than that.
  next->slotTime += std::max(present_ - minSlotTime, 0.0) + overWeight(costOfAStart, *next);
  present_ = std::max(present_, minSlotTime);
  return &next->executor;
}

nanoseconds Admission::oldestWait() const noexcept {
  lock_.assertHeld();
  const Clock::time_point now = Clock::now();
  nanoseconds oldest{0};
  for (Member* member = waiting_.front(); member; member = Members::next(*member)) {
    if (limits_.maxRunning != SIZE_MAX && !member->executor.hasOwnSlot()) continue;
    oldest = std::max(oldest, member->executor.oldestWait(now));
  }
  return oldest;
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
  for (const Members* list : {&waiting_, &quiet_}) {
    for (Member* member = list->front(); member; member = Members::next(*member)) {
      std::optional<TenantLoad> figures = member->executor.load(now);
      if (!figures) continue;
      load.tenants.push_back(std::move(*figures));
      names.push_back(member->executor.sharedName());
    }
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
