#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

#include <cerrno>
#include <span>
#include <weft/deadline.hpp>

#include "readiness.hpp"
#include "sched/src/base/for_hooks.hpp"

struct io_uring_sqe;

namespace weft::detail {

/// What is to be done as soon as a call is over, by whichever thread sees that first. Its caller
/// may have to wait a long time for a carrier.
class Epilogue {
 public:
  virtual void run(long result) noexcept = 0;

 protected:
  ~Epilogue() = default;
};

/// A system call that may wait for a disk. It can be made directly, on a pool thread or on a ring.
class WEFT_FOR_HOOKS FileCall {
 public:
  static FileCall open(int directory, const char* path, int flags, mode_t mode) noexcept;
  /// `flags` are those of `preadv2`. An offset of -1 means the file's position.
  static FileCall transfer(Direction direction, int descriptor, std::span<const iovec> pieces,
                           off_t offset, int flags = 0) noexcept;
  static FileCall sync(int descriptor, bool dataOnly) noexcept;
  /// `flags` and `wanted` are those of `statx`.
  static FileCall status(int directory, const char* path, int flags, unsigned wanted,
                         struct statx& status) noexcept;

  // These return the call's result or the negated error number.

  [[nodiscard]] long callDirectly() const noexcept;

  /// Has another thread make the call, and parks meanwhile. At the deadline (-ETIMEDOUT) or on
  /// cancellation (-ECANCELED) the call is stopped if it can be, and otherwise gives its own
  /// result. Either way it is over when this returns.
  [[nodiscard]] long offload(Deadline deadline = {}, Epilogue* epilogue = nullptr) const noexcept;

  /// Whether the result that another thread has got is also the caller's. If not, the call has done
  /// nothing, and must be made in another way.
  [[nodiscard]] static bool isFinal(long result) noexcept {
    return result != -EAGAIN && result != -ECANCELED && result != -EFBIG;
  }

  void prepare(io_uring_sqe& request) const noexcept;

 private:
  enum class Operation : std::uint8_t { open, read, write, sync, syncData, status };

  FileCall(Operation operation, int descriptor) noexcept
      : operation_(operation), descriptor_(descriptor) {}

  [[nodiscard]] long transferDirectly() const noexcept;
  [[nodiscard]] long onPool(Deadline deadline, Epilogue& epilogue) const noexcept;

  Operation operation_;
  int descriptor_;
  int flags_ = 0;
  unsigned count_ = 0;  // Of pieces, or an open's mode, or the fields that a status wants.
  const void* data_ = nullptr;
  struct statx* status_ = nullptr;
  off_t offset_ = 0;
};

}  // namespace weft::detail
