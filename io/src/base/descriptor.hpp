#pragma once

#include <fcntl.h>

#include <string>
#include <system_error>
#include <utility>

#include "failure.hpp"
#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes a system call's result, which may be an error.
  explicit Descriptor(long result) noexcept : value_(static_cast<int>(result)) {}

  /// The same, but throws on an error.
  Descriptor(long result, const char* what) : Descriptor(result) {
    if (result < 0) fail(error(), "cannot create ", what);
  }

  Descriptor(Descriptor&& other) noexcept : value_(std::exchange(other.value_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const noexcept { return value_; }
  [[nodiscard]] std::error_code error() const noexcept { return errorIfNegative(value_); }

  /// Makes this number refer to the file of `other`, which may hold an error.
  [[nodiscard]] std::error_code replaceWith(const Descriptor& other) const noexcept {
    if (other.error()) return other.error();
    return errorIfNegative(systemCall(SYS_dup3, other.get(), value_, O_CLOEXEC));
  }

  int release() noexcept { return std::exchange(value_, -1); }

  void close() noexcept {
    if (value_ >= 0) systemCall(SYS_close, release());
  }

 private:
  int value_;
};

}  // namespace weft::detail
