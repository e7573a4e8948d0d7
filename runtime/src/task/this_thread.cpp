#include <sched.h>

#include <weft/this_thread.hpp>

#include "sched/src/fiber/fiber.hpp"

namespace weft::this_thread {

using namespace detail;

void sleepUntil(Deadline deadline) {
  Parker& self = Parker::current();  // A sleep needs no runtime, so it works in a forked child.
  yieldIfSliceExpired();
  self.arm(WaitReason::sleep, Cancellable::yes);
  self.allowHibernation();
  if (self.park(deadline) == WaitOutcome::cancelled) self.throwCancelled();
}

void yield() noexcept {
  if (Fiber::current()) {
    yieldFiber();
  } else {
    sched_yield();
  }
}

void checkpoint() {
  if (!keepGoing()) [[unlikely]]
    Parker::current().throwCancelled();
}

bool keepGoing() noexcept {
  const Fiber* fiber = Fiber::current();
  if (!fiber) return !Parker::current().mustStop();
  yieldIfSliceExpired();
  return !fiber->mustStop();
}

bool cancelled() noexcept {
  const Parker& self = Parker::current();
  return self.cancelReason() || self.cancelState().outOfTime();
}

Deadline deadline() noexcept { return Parker::current().deadline(); }

std::stop_token stopToken() {
  Fiber* fiber = Fiber::current();
  return fiber ? fiber->stopToken() : std::stop_token();
}

bool isVirtual() noexcept { return Fiber::current() != nullptr; }

const std::string& name() noexcept {
  if (const Fiber* fiber = Fiber::current()) return fiber->name();
  static const std::string none;
  return none;
}

std::uint64_t id() noexcept {
  const Fiber* fiber = Fiber::current();
  return fiber ? fiber->id() : 0;
}

}  // namespace weft::this_thread
