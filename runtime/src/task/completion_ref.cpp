#include <stdexcept>
#include <weft/detail/completion_ref.hpp>

#include "completion.hpp"

namespace weft::detail {

CompletionRef::CompletionRef(const CompletionRef& other) noexcept {
  if (other) *this = other.completion_->share();
}

void CompletionRef::release() noexcept { completion_->release(); }

Completion& CompletionRef::operator*() const {
  if (!completion_) throw std::logic_error("weft: this handle is empty, or has been moved from");
  return *completion_;
}

bool CompletionRef::ready() const { return (**this).ready(); }

std::optional<TaskTimes> CompletionRef::times() const { return (**this).times(); }

bool CompletionRef::waitFor(Deadline deadline) const { return (**this).waitFor(deadline); }

ChannelCore::Case CompletionRef::endCase() const {
  static constexpr EventType end{
      [](void* source) noexcept { return static_cast<Completion*>(source)->ready(); },
      [](void* source, Waiter& waiter) noexcept {
        static_cast<Completion*>(source)->enqueue(waiter);
      },
      [](void* source, Waiter& waiter) noexcept {
        static_cast<Completion*>(source)->leave(waiter);
      }};
  return {.event = &end, .payload = &**this};
}

void CompletionRef::join() const { CompletionRef(*this)->join(); }

// A waiter that this wakes may destroy the handle.
void CompletionRef::cancel() const noexcept {
  if (completion_) completion_->share().get()->requestCancel(CancelReason::requested);
}

ResultRef::~ResultRef() {
  if (completion_) completion_.get()->abandon();
}

Payload& ResultRef::take() { return completion_->take(); }

const Payload& ResultRef::peek() { return completion_->peek(); }

void ResultRef::joinOrTimeOut(Deadline deadline) {
  try {
    withTimeout(deadline, [&] {
      if (!completion_.ready()) completion_.join();
    });
  } catch (const TimedOut&) {
    if (completion_->cancellation()) throw;
  }
}

}  // namespace weft::detail
