#pragma once

#include "completion.hpp"
#include "sched/src/fiber/fiber.hpp"

namespace weft::detail {

/// Starts the runtime if need be. Throws `std::invalid_argument` for a bad size.
StackChoice stackFor(const ThreadOptions& options);

/// A virtual thread: a fiber that runs a payload.
class Task : public Completion, public Fiber {
 public:
  Task(std::string&& name, StackChoice stack, HasReader reader) noexcept
      : Completion(reader), Fiber(std::move(name), stack) {}

  void requestCancel(CancelReason reason) noexcept override { cancel(reason); }

  [[nodiscard]] std::string_view origin() const noexcept override { return name(); }

  // For dumps, on any thread.
  [[nodiscard]] virtual std::string_view executorName() const noexcept { return {}; }
  /// As `joinAddress`, for those who wait for the scope that it belongs to.
  [[nodiscard]] virtual const void* scopeAddress() const noexcept { return nullptr; }

 protected:
  void run() noexcept override;
  void failToStart(std::exception_ptr error) noexcept override;
  void endAfterThreadExit() noexcept override;
  void retire() noexcept override { release(); }

  /// Destroys the callable and the thread's own variables, and makes the end known.
  void end() noexcept;
  /// In place of `run`, for a task that has been cancelled.
  void endCancelled() noexcept;
  /// Whether its own cancellation has come or is on its way, perhaps behind that of a task it
  /// awaits.
  [[nodiscard]] virtual bool beingCancelled() noexcept { return cancelled(); }
  virtual void beforeEndIsKnown() noexcept {}
  virtual void afterEndIsKnown() noexcept {}

 private:
  [[nodiscard]] bool needsCaller() noexcept override { return Fiber::current() == this; }
};

}  // namespace weft::detail
