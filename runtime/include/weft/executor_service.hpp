#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <weft/future.hpp>

namespace weft {

namespace detail {
class ExecutorCore;
}

enum class RejectReason : std::uint8_t { overloaded, shutDown };

/// What an executor throws for a task that it does not accept, and a pool for a caller.
class WEFT_API Rejected : public std::runtime_error {
 public:
  static constexpr std::chrono::milliseconds leastRetryHint{10};

  Rejected(RejectReason reason, const std::string& executorName,
           std::chrono::nanoseconds retryAfter = {});
  /// With the reason `overloaded`.
  explicit Rejected(const std::string& what)
      : runtime_error(what), reason_(RejectReason::overloaded), retryAfter_(leastRetryHint) {}

  [[nodiscard]] RejectReason reason() const noexcept { return reason_; }
  /// When it may be worth trying again: as long as the oldest queued task has waited, if that is
  /// known, from 10 ms to 30 s. Zero after a shutdown.
  [[nodiscard]] std::chrono::nanoseconds retryAfter() const noexcept { return retryAfter_; }

 private:
  RejectReason reason_;
  std::chrono::nanoseconds retryAfter_;
};

/// An executor's tasks at one moment. A task is counted as ended before its future is ready. Each
/// run of a periodic task is a task.
struct ExecutorStats {
  std::size_t delayed = 0;  ///< Waiting for their time.
  std::size_t queued = 0;   ///< Waiting for a concurrency slot.
  std::size_t running = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t rejected = 0;
  std::uint64_t overQuota = 0;  ///< Among those that have ended, in whichever way.

  bool operator==(const ExecutorStats&) const = default;
};

/// What all executors have in common. Any threads may call an executor at the same time, its own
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

  /// Shuts down, gives the tasks until `grace` to end, cancels what is left and waits for that.
  /// False if it had to cancel. A cancelled caller gives no grace. One of its own tasks waits for
  /// the others only.
  bool stop(Deadline grace) noexcept;

  [[nodiscard]] ExecutorStats stats() const noexcept;

  /// Takes effect at once, and cancels nothing: under a lower limit, no task starts until enough
  /// have ended. `std::nullopt` is no limit. Throws `std::invalid_argument` for zero, and
  /// `std::logic_error` for a caller executor.
  void setMaxRunning(std::optional<std::size_t> count);

 protected:
  explicit ExecutorService(std::shared_ptr<detail::ExecutorCore> core) noexcept;
  ExecutorService(ExecutorService&& other) noexcept;
  /// First ends this one, as the destructor does.
  ExecutorService& operator=(ExecutorService&& other) noexcept;

  /// Shuts down and waits. During unwinding or on a cancelled thread it cancels first. One of its
  /// own tasks waits for the others only. During an exit it waits for two seconds at most.
  ~ExecutorService();

  /// Throws `Rejected` if it has been moved from.
  [[nodiscard]] const std::shared_ptr<detail::ExecutorCore>& core() const;
  [[nodiscard]] bool movedFrom() const noexcept { return !core_; }

 private:
  std::shared_ptr<detail::ExecutorCore> core_;
};

}  // namespace weft
