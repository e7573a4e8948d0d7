#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <weft/future.hpp>

namespace weft {

namespace detail {
class ExecutorCore;
}

enum class RejectReason : std::uint8_t { overloaded, shutDown };

/// What an executor throws for a task that it does not accept.
class WEFT_API Rejected : public std::runtime_error {
 public:
  Rejected(RejectReason reason, const std::string& executorName);

  [[nodiscard]] RejectReason reason() const noexcept { return reason_; }

 private:
  RejectReason reason_;
};

/// How both kinds of executor stop. Any threads may call an executor at the same time, its own
/// tasks among them. One that has been moved from behaves as terminated.
class WEFT_API ExecutorService {
 public:
  /// Refuses new tasks, and does not wait. A pool still runs its queue; a scheduler cancels
  /// whatever has not started.
  void shutdown() noexcept;

  /// Also cancels what runs and what waits, with `CancelReason::shutdown`.
  void shutdownNow() noexcept;

  /// Parks until it has been shut down and every task has ended. False when the time is up, and at
  /// once for one of its own tasks. Throws `Cancelled`.
  bool awaitTermination(Deadline deadline);

 protected:
  explicit ExecutorService(std::shared_ptr<detail::ExecutorCore> core) noexcept
      : core_(std::move(core)) {}
  ExecutorService(ExecutorService&&) noexcept = default;
  /// First ends this one, as the destructor does.
  ExecutorService& operator=(ExecutorService&& other) noexcept;

  /// Shuts down and waits. During unwinding or on a cancelled thread it cancels first. One of its
  /// own tasks waits for the others only.
  ~ExecutorService();

  /// Throws `Rejected` if it has been moved from.
  [[nodiscard]] const std::shared_ptr<detail::ExecutorCore>& core() const;
  [[nodiscard]] bool movedFrom() const noexcept { return !core_; }

 private:
  std::shared_ptr<detail::ExecutorCore> core_;
};

}  // namespace weft
