#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <string>

#include "context.hpp"
#include "local_values.hpp"
#include "parker.hpp"
#include "stack.hpp"
#include "timer.hpp"

namespace weft::detail {

class Account;
class Carrier;

/// What the scheduler runs. It has no stack until it first runs, and none after its body returns.
class Fiber : private Timer, public Parker {
 public:
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Null on an ordinary thread.
  WEFT_FOR_HOOKS static Fiber* current() noexcept;

  // For any thread.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  /// Null unless it belongs to a tenant.
  [[nodiscard]] Account* account() const noexcept { return account_; }
  /// Ends its cancellable wait, and runs the callbacks of its stop token.
  void cancel(CancelReason reason) noexcept;

  /// For whoever has it in a queue.
  [[nodiscard]] bool started() const noexcept { return carrier_ != nullptr; }

  // For the fiber itself.
  [[nodiscard]] Carrier& carrier() const noexcept { return *carrier_; }
  [[nodiscard]] const Stack* stack() const noexcept { return stack_; }
  [[nodiscard]] void*& keyValues() noexcept { return stack_->keyValues; }
  [[nodiscard]] const Context& context() const noexcept { return context_; }
  [[nodiscard]] LocalValues& locals() noexcept { return locals_; }
  [[nodiscard]] Timer& timeout() noexcept { return *this; }
  [[nodiscard]] std::stop_token stopToken();

 protected:
  /// `stackSize` comes from `StackPool::sizeFor`.
  Fiber(std::string name, std::uint32_t stackSize) noexcept;
  ~Fiber();

  // Before it starts. It has begun with the account of the fiber that made it.
  void shareAccount(Account* account) noexcept;
  /// For an account that it holds no reference to, and must give up before its destructor runs.
  void useOwnAccount(Account* account) noexcept { account_ = account; }

  [[nodiscard]] bool hasStopToken() const noexcept { return stopSource_.load() != nullptr; }
  /// What `cancel` does after `markCancelled`.
  void finishCancelling(Marked marked) noexcept;

  /// The body, on the fiber's stack.
  virtual void run() noexcept = 0;
  /// In place of `run`, on some other stack, when its own cannot be had.
  virtual void failToStart(std::exception_ptr error) noexcept = 0;
  /// After either. The scheduler is done with the object. It must not run user code.
  virtual void retire() noexcept = 0;

 private:
  friend class Carrier;
  friend class FiberList;
  friend class Scheduler;

  bool claimExpiry() noexcept override { return claimTimeout(); }
  void expire() noexcept override { deliver(Placement::last); }

  Fiber* nextReady_ = nullptr;
  Account* account_ = nullptr;
  Carrier* carrier_ = nullptr;  // Where it runs or last ran. Null until it starts.
  Stack* stack_ = nullptr;
  Context context_;

  std::uint64_t id_;
  LocalValues locals_;
  std::atomic<std::stop_source*> stopSource_{nullptr};  // Set once, by the fiber.
  std::string name_;
  // Last, so that a derived class can use the padding.
  std::uint32_t stackSize_;
  bool stackless_ = false;
};

}  // namespace weft::detail
