#pragma once

#include <atomic>
#include <cstdint>

namespace weft::hooks {

/// Waits while `word` holds `expected`, and may return early. It parks if `parks`, and is otherwise
/// safe in a signal handler.
void awaitChangeOf(std::atomic<std::uint32_t>& word, std::uint32_t expected, bool parks) noexcept;
void wakeAllOn(std::atomic<std::uint32_t>& word) noexcept;

}  // namespace weft::hooks
