#include <weft/executor.hpp>

#include "executor_core.hpp"
#include "sched/src/carrier.hpp"

namespace weft {

using namespace detail;

Executor newVirtualThreadPool(const ExecutorOptions& options) {
  if (options.maxRunning == 0U) {
    throw std::invalid_argument("weft: maxRunning must be at least 1; leave it out for no limit");
  }
  return Executor(std::make_shared<ExecutorCore>(
      ExecutorCore::Kind::pool, options.name.empty() ? "pool" : options.name,
      options.maxRunning.value_or(SIZE_MAX), options.maxQueued.value_or(SIZE_MAX)));
}

Executor newCallerExecutor(std::string_view name) {
  return Executor(
      std::make_shared<ExecutorCore>(ExecutorCore::Kind::caller, std::string(name), SIZE_MAX, 0));
}

ResultRef Executor::accept(const Recipe& recipe, IfRejected ifRejected,
                           std::optional<Deadline> patience) {
  if (movedFrom() && ifRejected == IfRejected::returnEmpty) return {};
  // The task keeps the core alive. This handle may be gone as soon as the task has started.
  ExecutorCore& executor = *core();
  auto& task =
      Completion::create<ExecutorTask>(recipe, core(), executor.nextThreadName(), HasReader::yes);
  UnusedGuard unused(task);
  if (const auto rejection = executor.submit(task, patience)) {
    executor.countRejection();
    Carrier::giveWayIfOnFiber();  // A caller that tries again at once must let the tasks run.
    if (ifRejected == IfRejected::returnEmpty) return {};
    throw Rejected(*rejection, executor.name());
  }
  Carrier::giveWayIfOnFiber();
  return ResultRef(unused.dismiss());
}

}  // namespace weft
