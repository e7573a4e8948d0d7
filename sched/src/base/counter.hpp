#pragma once

#include <atomic>
#include <cstdint>

namespace weft::detail {

/// A count that one thread at a time writes and any thread reads. Relaxed: it orders nothing.
class Counter {
 public:
  void add(std::uint64_t amount = 1) noexcept {
    value_.store(read() + amount, std::memory_order_relaxed);
  }

  /// It wraps, so only a sum with the counters that were added to makes sense.
  void subtract() noexcept { add(UINT64_MAX); }

  [[nodiscard]] std::uint64_t read() const noexcept {
    return value_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<std::uint64_t> value_{0};
};

}  // namespace weft::detail
