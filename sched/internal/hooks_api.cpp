#include "hooks_api.hpp"

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

bool runtimeStarted() noexcept { return Scheduler::ifStarted() != nullptr; }

void*& keyValuesOfFiber() noexcept { return Fiber::current()->stack()->keyValues; }

}  // namespace weft::detail
