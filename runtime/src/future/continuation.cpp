// The threads behind `then`, `whenAll` and their kin.

#include <weft/future.hpp>
#include <weft/this_thread.hpp>

#include "runtime/src/task/task.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

// It has no stack until its source has ended.
class Continuation final : public Task, public EndObserver {
 public:
  Continuation(std::string name, std::uint32_t stackSize, CompletionRef source) noexcept
      : Task(std::move(name), {stackSize}, HasReader::yes), source_(std::move(source)) {}

  void requestCancel(CancelReason reason) noexcept override;
  void onEnd() noexcept override { Scheduler::start(*this, Placement::next); }

 private:
  CompletionRef takeSource() noexcept {
    const LockGuard held(sourceLock_);
    return std::move(source_);
  }

  // A long chain must not keep all its links, or free them by recursion.
  void afterEndIsKnown() noexcept override { takeSource(); }

  AdaptiveLock sourceLock_;
  CompletionRef source_ WEFT_GUARDED_BY(sourceLock_);
};

// Goes up the chain in a loop, since it may be longer than the stack is deep.
void Continuation::requestCancel(CancelReason reason) noexcept {
  for (CompletionRef link = share(); link;) {
    auto* continuation = dynamic_cast<Continuation*>(link.get());
    if (!continuation) return link.get()->requestCancel(reason);
    continuation->cancel(reason);
    link = continuation->takeSource();
  }
}

}  // namespace

ResultRef startCombinator(const Recipe& recipe) {
  return ResultRef(startThread({.name = this_thread::name()}, recipe, HasReader::yes));
}

void followCancellation(const CompletionRef& source) {
  source.join();
  if (const auto reason = source->cancellation()) {
    if (source->hasExpired()) {
      source->markRead();
      static_cast<Task*>(Fiber::current())->markExpired();
    }
    Fiber::current()->cancel(*reason);
    throw Cancelled(*reason);
  }
}

ResultRef startAfter(const CompletionRef& source, const Recipe& recipe) {
  const std::uint32_t stackSize = Scheduler::instance().settings().stackSize;
  auto& task =
      Completion::create<Continuation>(recipe, std::string(source->origin()), stackSize, source);
  source->observeEnd(task);
  return ResultRef(CompletionRef(&task));
}

}  // namespace weft::detail
