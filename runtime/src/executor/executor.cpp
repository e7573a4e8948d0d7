#include <weft/executor.hpp>

#include "executor_core.hpp"
#include "sched/src/fiber/fiber.hpp"

namespace weft {

using namespace detail;

namespace {

void requireWeight(unsigned weight) {
  if (weight == 0 || weight > 1'000'000) {
    throw std::invalid_argument(
        "weft: a weight must be from 1 to 1000000; leave it out for no tenant");
  }
}

MeteredTask& createMetered(const std::shared_ptr<ExecutorCore>& executor, const Recipe& recipe,
                           TaskOptions options) {
  if (executor->kind() == ExecutorCore::Kind::caller) {
    throw std::logic_error(
        "weft: a caller executor has no queue or threads for TaskOptions to act on");
  }
  if (options.priority > Priority::high)
    throw std::invalid_argument("weft: there is no such priority");
  std::string name = executor->nextThreadName();
  return Completion::create<MeteredTask>(recipe, executor, std::move(name), executor->share(),
                                         executor->withOwnQuotas(std::move(options)));
}

}  // namespace

Executor newVirtualThreadPool(const ExecutorOptions& options) {
  const ExecutorCore::Limits limits{AdmissionLimits::from(options), options.timeQuota,
                                    options.cpuQuota, options.hibernate};
  if (options.weight) requireWeight(*options.weight);
  return Executor(std::make_shared<ExecutorCore>(ExecutorCore::Kind::pool,
                                                 options.name.empty() ? "pool" : options.name,
                                                 limits, options.weight));
}

Executor newCallerExecutor(std::string_view name) {
  return Executor(std::make_shared<ExecutorCore>(ExecutorCore::Kind::caller, std::string(name),
                                                 ExecutorCore::Limits{{.maxQueued = 0}}));
}

// As in executor_service.cpp, these work on their own reference to the core.

void Executor::setMaxQueued(std::optional<std::size_t> count) {
  std::shared_ptr(core())->setMaxQueued(count.value_or(SIZE_MAX));
}

void Executor::setWeight(unsigned weight) {
  requireWeight(weight);
  std::shared_ptr(core())->setWeight(weight);
}

ResultRef Executor::accept(const Recipe& recipe, IfRejected ifRejected,
                           std::optional<Deadline> timeout, const TaskOptions* options) {
  if (movedFrom() && ifRejected == IfRejected::returnEmpty) return {};
  // The task keeps the core alive. This handle may be gone as soon as the task has started.
  ExecutorCore& executor = *core();
  ExecutorTask& task = options || executor.metersAll()
                           ? createMetered(core(), recipe, options ? *options : TaskOptions())
                           : Completion::create<ExecutorTask>(
                                 recipe, core(), executor.nextThreadName(), HasReader::yes);
  UnusedGuard unused(task);
  if (const auto rejection = executor.submit(task, timeout)) {
    executor.countRejection();
    yieldIfSliceExpired();  // A caller that tries again at once must let the tasks run.
    if (ifRejected == IfRejected::returnEmpty) return {};
    throw Rejected(rejection->reason, executor.name(), rejection->retryAfter);
  }
  yieldIfSliceExpired();
  return ResultRef(unused.dismiss());
}

}  // namespace weft
