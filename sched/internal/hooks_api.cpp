#include "hooks_api.hpp"

#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

bool runtimeStarted() noexcept { return Scheduler::ifStarted() != nullptr; }

int callAsCarrier(int (*call)(void*), void* data) noexcept {
  return glibc::callAsOsThread([=] { return call(data); });
}

}  // namespace weft::detail
