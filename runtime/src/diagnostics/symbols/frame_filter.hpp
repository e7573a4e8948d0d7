#pragma once

#include <span>
#include <vector>
#include <weft/thread_dump.hpp>

namespace weft::detail {

/// Collects a stack without Weft's frames and those of `std::invoke` and `std::function`. The call
/// by which the program entered Weft stays, since it tells what the thread is doing.
class FrameFilter {
 public:
  /// Takes the frames of one address, from the innermost address outwards.
  void add(std::span<const StackFrame> inlinedAndOuter);
  [[nodiscard]] std::vector<StackFrame> finish() && { return std::move(shown_); }

 private:
  std::vector<StackFrame> shown_;
  const StackFrame* entry_ = nullptr;  // The outermost public call in the present run of Weft's.
};

}  // namespace weft::detail
