#include <weft/executor.hpp>

#include "executor_core.hpp"
#include "sched/src/carrier.hpp"

namespace weft {
namespace {

using namespace detail;

std::shared_ptr<ExecutorCore> makePool(const ExecutorOptions& options) {
  if (options.maxRunning == 0U) {
    throw std::invalid_argument("weft: maxRunning must be at least 1; leave it out for no limit");
  }
  return std::make_shared<ExecutorCore>(
      ExecutorCore::Kind::pool, options.name.empty() ? "pool" : options.name,
      options.maxRunning.value_or(SIZE_MAX), options.maxQueued.value_or(SIZE_MAX));
}

}  // namespace

Executor::Executor(const ExecutorOptions& options) : ExecutorService(makePool(options)) {}

ResultRef Executor::accept(const Recipe& recipe, IfRejected ifRejected) {
  if (movedFrom() && ifRejected == IfRejected::returnEmpty) return {};
  ExecutorCore& executor = *core();
  auto& task =
      Completion::create<ExecutorTask>(recipe, core(), executor.nextThreadName(), HasReader::yes);
  if (const auto rejection = executor.submit(task)) {
    const auto keepAlive = core();  // The callable may own the executor.
    task.destroyUnused();
    if (ifRejected == IfRejected::returnEmpty) return {};
    throw Rejected(*rejection, executor.name());
  }
  Carrier::giveWayIfOnFiber();
  return ResultRef(CompletionRef(&task));
}

}  // namespace weft
