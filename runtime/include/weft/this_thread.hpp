#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <weft/deadline.hpp>

/// The calling thread. All of these also work on an ordinary thread, which only `withTimeout` can
/// cancel.
namespace weft::this_thread {

/// Never ends early, but for throwing `Cancelled`.
WEFT_API void sleepUntil(Deadline deadline);
inline void sleepFor(Duration length) { sleepUntil(length); }

/// Lets the carrier's other runnable threads go first.
WEFT_API void yield() noexcept;

/// For long computations. Yields if the time slice is used up, and throws `Cancelled` where a wait
/// would. Otherwise it takes a few nanoseconds.
WEFT_API void checkpoint();
/// `checkpoint` for a C callback: false in place of throwing.
[[nodiscard]] WEFT_API bool keepGoing() noexcept;

/// Neither parks nor throws, and is true also under an `Uncancellable` guard.
[[nodiscard]] WEFT_API bool cancelled() noexcept;
/// The earliest of the thread's time limits: `withTimeout`, the deadlines of the scopes that it is
/// a child of, and its task's time quota. Never, if none is in force.
[[nodiscard]] WEFT_API Deadline deadline() noexcept;
/// Stops when the thread is cancelled. Its callbacks run inside `cancel`, as on an ordinary thread:
/// a wait in one holds the canceller's carrier.
[[nodiscard]] WEFT_API std::stop_token stopToken();

[[nodiscard]] WEFT_API bool isVirtual() noexcept;
/// Empty on an ordinary thread, and if the thread was given none.
[[nodiscard]] WEFT_API const std::string& name() noexcept;
/// As `VirtualThread::id`, and zero on an ordinary thread.
[[nodiscard]] WEFT_API std::uint64_t id() noexcept;

}  // namespace weft::this_thread
