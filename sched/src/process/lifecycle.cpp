#include "lifecycle.hpp"

#include <atomic>
#include <stdexcept>

#include "sched/src/base/kernel.hpp"

namespace weft::detail::lifecycle {
namespace {

enum class Phase : std::uint8_t { normal, exiting, forkedChild };

constinit std::atomic<Phase> phase{Phase::normal};
// The exiting thread writes these two, once.
constinit std::atomic<pid_t> exitingThreadId{0};
constinit std::atomic<FiberHead*> fiberThatExits{nullptr};

}  // namespace

bool beginExit() noexcept {
  if (Phase before = Phase::normal; !phase.compare_exchange_strong(before, Phase::exiting))
    return false;
  exitingThreadId.store(osThreadId());
  fiberThatExits.store(FiberHead::current());
  return true;
}

void beginForkedChild() noexcept { phase.store(Phase::forkedChild); }

bool inForkedChild() noexcept { return phase.load() == Phase::forkedChild; }

[[gnu::noinline]] void refuseInForkedChild() {
  if (!inForkedChild()) return;
  throw std::logic_error(
      "weft: this process is the child of a fork, and the runtime's threads stayed in the parent; "
      "call exec, or fork before the first use of Weft");
}

bool exiting() noexcept { return phase.load() == Phase::exiting; }

bool onExitingThread() noexcept { return exiting() && exitingThreadId.load() == osThreadId(); }

pid_t exitingThread() noexcept { return exitingThreadId.load(); }

FiberHead* exitingFiber() noexcept { return fiberThatExits.load(); }

}  // namespace weft::detail::lifecycle
