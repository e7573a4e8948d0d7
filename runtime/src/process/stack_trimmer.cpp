#include "stack_trimmer.hpp"

#include "runtime/src/task/reclaim_guard.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// It works for about this long at a time and then rests as long, so that timers stay punctual.
constexpr auto trimmingStep = 200us;

}  // namespace

// A count that is read as it changes may be wrong, but then a carrier is awake, and a tick follows.
bool StackTrimmer::anyAwaitsTrim() const noexcept {
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < scheduler_.coresMade(); ++i)
    count += scheduler_.core(i).counters().untrimmed.read();
  return count != scheduler_.hibernation().trims();
}

// Under the test clock a thread that is held would seem not to have been woken.
RealTime StackTrimmer::runIfDue(RealTime now) noexcept {
  if (!anyAwaitsTrim() || scheduler_.hasPolicy() || scheduler_.stopping())
    return passAt_ = RealTime::max();
  if (passAt_ == RealTime::max()) passAt_ = now + Hibernation::longRest + 10ms;
  if (now < passAt_) return passAt_;
  if (trimSome(now)) return passAt_ = RealClock::now() + trimmingStep;
  nextSlab_ = 0;
  passAt_ = RealTime::max();
  return runIfDue(now);
}

// False at the end of a pass.
bool StackTrimmer::trimSome(RealTime now) noexcept {
  const ReclaimGuard reclaimGuard;
  const StackPool::Visit pool(scheduler_.stacks());
  const auto newest =
      std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch() - Hibernation::longRest);
  while (nextSlab_ < pool.slabCount()) {
    for (Stack& stack : pool.slab(nextSlab_++).stacks) {
      Fiber* owner = stack.owner.load();
      const std::uint64_t suspendSeq = stack.suspendSeq();
      if (owner && suspendSeq != 0 && peek(stack.awaitsTrim) &&
          std::cmp_less_equal(suspendSeq >> Stack::suspendTimeShift, newest.count())) {
        scheduler_.hibernation().trimOrHibernate(stack, *owner, suspendSeq);
      }
    }
    if (RealClock::now() - now > trimmingStep) return true;
  }
  return false;
}

}  // namespace weft::detail
