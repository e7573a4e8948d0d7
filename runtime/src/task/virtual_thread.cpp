#include <weft/virtual_thread.hpp>

#include "sched/src/scheduler/scheduler.hpp"
#include "task.hpp"

namespace weft {

using namespace detail;

StackChoice detail::stackFor(const ThreadOptions& options) {
  const std::uint32_t usual = Scheduler::instance().settings().stackSize;
  return {options.stackSize ? StackPool::sizeFor(*options.stackSize) : usual, options.hibernate};
}

[[gnu::flatten]] CompletionRef detail::startThread(ThreadOptions&& options, const Recipe& recipe,
                                                   HasReader reader) {
  const StackChoice stack = stackFor(options);
  Task& task = Completion::create<Task>(recipe, std::move(options.name), stack, reader);
  Scheduler::start(task, Placement::next);
  yieldIfSliceExpired();
  return CompletionRef(&task);
}

const std::string& VirtualThread::name() const { return static_cast<Task&>(*thread_).name(); }

std::uint64_t VirtualThread::id() const { return static_cast<Task&>(*thread_).id(); }

ThreadState VirtualThread::state() const {
  const auto& task = static_cast<Task&>(*thread_);
  if (task.ready()) return ThreadState::finished;
  return task.waiting() ? ThreadState::waiting : ThreadState::runnable;
}

}  // namespace weft
