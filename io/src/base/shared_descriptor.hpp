#pragma once

// A descriptor's number is reused as soon as it is closed, so a call that had read the number and
// not yet reached the kernel could hit another file. Each call therefore holds the descriptor open
// while it is in the kernel or on its way there, and the last one out does the real close.

#include <atomic>
#include <cerrno>

#include "descriptor.hpp"

namespace weft::detail {

class SharedDescriptor {
 public:
  explicit SharedDescriptor(Descriptor descriptor) noexcept : number_(descriptor.release()) {}
  ~SharedDescriptor() { close(); }
  SharedDescriptor(const SharedDescriptor&) = delete;
  SharedDescriptor& operator=(const SharedDescriptor&) = delete;

  /// -1 once it is closed.
  [[nodiscard]] int number() const noexcept { return calls_.load() & closedBit ? -1 : number_; }

  /// Returns `call(number)`, with the descriptor held open meanwhile, or -EBADF.
  template <class Call>
  long use(Call call) noexcept {
    if (!beginCall()) return -EBADF;
    const long result = call(number_);
    if (calls_.fetch_sub(1) == closedBit + 1) systemCall(SYS_close, number_);
    return result;
  }

  /// True for the one caller that closed it.
  bool close() noexcept {
    return use([this](int) { return calls_.fetch_or(closedBit) & closedBit; }) == 0;
  }

 private:
  static constexpr std::uint32_t closedBit = 1U << 31;

  bool beginCall() noexcept {
    for (std::uint32_t calls = calls_.load(); !(calls & closedBit);) {
      if (calls_.compare_exchange_weak(calls, calls + 1)) return true;
    }
    return false;
  }

  int number_;
  std::atomic<std::uint32_t> calls_{0};  // How many hold the descriptor open, and `closedBit`.
};

}  // namespace weft::detail
