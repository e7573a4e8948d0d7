#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace weft::hooks {

using SystemCallArguments = std::array<long, 6>;

/// Makes a futex call that fibers take part in. Returns the result or the negated error number.
long futexCall(const SystemCallArguments& with, const void* caller) noexcept;

/// Waits while `word` holds `expected`, and may return early. It parks if `parks`, and is otherwise
/// safe in a signal handler.
void awaitChangeOf(std::atomic<std::uint32_t>& word, std::uint32_t expected, bool parks) noexcept;
void wakeAllOn(std::atomic<std::uint32_t>& word) noexcept;

/// Tells the calling fiber's next futex wait that the fiber has yielded before it.
void noteYield() noexcept;

}  // namespace weft::hooks
