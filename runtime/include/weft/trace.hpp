#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include <weft/detail/export.hpp>

namespace weft {

/// One stretch for which a virtual thread had a carrier.
struct TraceEvent {
  enum class End : std::uint8_t {
    parked,
    yielded,
    ended,
    interrupted,  ///< For a moment, by work of the runtime's that it asked for.
    notYet,       ///< It was running when the trace stopped.
    preempted,
  };

  std::size_t carrier = 0;
  std::uint64_t thread = 0;
  std::string name;  ///< Its first 37 bytes.
  std::chrono::steady_clock::time_point begin;
  std::chrono::nanoseconds length{};
  End end = End::parked;
  std::string_view waitsFor;  ///< In words, if it parked. The text is static.
};

/// Records each run interval from now until it is stopped or destroyed. There is one at a time.
class WEFT_API Trace {
 public:
  /// Each carrier gets an equal part of the memory, and keeps its newest intervals at 64 bytes
  /// each. Throws `std::logic_error` while there is another, and `std::invalid_argument` if a
  /// carrier would have no space for one interval.
  explicit Trace(std::size_t bytes = std::size_t{8} << 20);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// By carrier, and then in order of time. A second call gives nothing.
  std::vector<TraceEvent> stop();

 private:
  bool recording_ = true;
};

}  // namespace weft
