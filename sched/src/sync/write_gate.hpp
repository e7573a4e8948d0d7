#pragma once

// A buffered stream such as `std::ofstream` empties its buffer only after `write` has returned. If
// an exit stopped a thread in between, the stream's destructor would write the same bytes again.
// So an exit closes this gate, at which threads wait before they write, and lets those that are
// past it finish.

#include <atomic>

#include "sched/src/base/for_hooks.hpp"

namespace weft::detail::write_gate {

WEFT_FOR_HOOKS extern std::atomic<bool> closed;     ///< The exiting thread writes it.
WEFT_FOR_HOOKS extern std::atomic<int> slowWrites;  ///< Each `SlowWrite` counts itself here.

WEFT_FOR_HOOKS void awaitOpening() noexcept;

/// For a fiber that may park and is about to write.
inline void pass() noexcept {
  if (closed.load()) [[unlikely]]
    awaitOpening();
}

void open() noexcept;

/// Surrounds a write during which its fiber may park.
class SlowWrite {
 public:
  SlowWrite() noexcept { slowWrites.fetch_add(1); }
  ~SlowWrite() { slowWrites.fetch_sub(1); }
  SlowWrite(const SlowWrite&) = delete;
  SlowWrite& operator=(const SlowWrite&) = delete;
};

}  // namespace weft::detail::write_gate
