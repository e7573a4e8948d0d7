#pragma once

#include <algorithm>
#include <weft/delay_histogram.hpp>

#include "counter.hpp"

namespace weft::detail {

/// A `DelayHistogram` that one thread at a time writes and any thread reads.
class Histogram {
 public:
  void add(std::chrono::nanoseconds delay, std::uint64_t weight = 1) noexcept {
    const auto& bounds = DelayHistogram::bounds;
    const auto* bound =
        std::find_if(bounds.begin(), bounds.end(), [delay](auto limit) { return delay <= limit; });
    counts_[static_cast<std::size_t>(bound - bounds.begin())].add(weight);
    // In nanoseconds, a million threads that all wait would fill 64 bits in five hours.
    microseconds_.add((static_cast<std::uint64_t>(delay.count()) * weight + 500) / 1000);
  }

  void addTo(DelayHistogram& total) const noexcept {
    for (std::size_t i = 0; i < counts_.size(); ++i) total.counts[i] += counts_[i].read();
    total.sum += std::chrono::duration<double, std::micro>(microseconds_.read());
  }

 private:
  std::array<Counter, DelayHistogram::bounds.size() + 1> counts_;
  Counter microseconds_;
};

}  // namespace weft::detail
