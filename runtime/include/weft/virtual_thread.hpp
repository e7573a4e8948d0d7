#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <weft/future.hpp>

namespace weft {

struct ThreadOptions {
  std::string name{};
  /// In bytes, from 16 KiB to 1 GiB, rounded up to a power of two. Only the pages that the thread
  /// touches take memory. The default is `RuntimeOptions::stackSize`.
  std::optional<std::size_t> stackSize{};
  /// Lets a long wait move the stack's live bytes to the heap. It is a promise that no other thread
  /// touches this one's local variables while it waits. One that does ends the process.
  bool hibernate = false;
};

enum class ThreadState : std::uint8_t {
  runnable,  ///< Running, or waiting for a carrier.
  waiting,
  finished,
};

namespace detail {
enum class HasReader : bool { no, yes };
WEFT_API CompletionRef startThread(ThreadOptions&& options, const Recipe& recipe, HasReader reader);
}  // namespace detail

/// A handle to a virtual thread. It may be copied, and dropped while the thread runs on.
class WEFT_API VirtualThread {
 public:
  /// Has no thread: `cancel` does nothing, and the other calls throw `std::logic_error`.
  VirtualThread() noexcept = default;
  explicit VirtualThread(detail::CompletionRef thread) noexcept : thread_(std::move(thread)) {}

  /// Parks until the thread has ended. Any thread may, any number of times; the thread itself gets
  /// `std::errc::resource_deadlock_would_occur`. It does not rethrow. If the caller is cancelled,
  /// it cancels the thread and waits for its end before it throws `Cancelled`.
  void join() const { thread_.join(); }
  /// False when the time is up. If the caller is cancelled, it throws and leaves the thread alone.
  bool joinFor(Deadline deadline) const { return thread_.waitFor(deadline); }

  /// Makes the thread's present and later waits throw `Cancelled`. It does not wait. A thread that
  /// has not started still does.
  void cancel() const noexcept { thread_.cancel(); }

  /// Empty if it was given none.
  [[nodiscard]] const std::string& name() const;
  /// Not zero, and never used again in this process.
  [[nodiscard]] std::uint64_t id() const;
  [[nodiscard]] ThreadState state() const;

 private:
  detail::CompletionRef thread_;
};

/// Runs `fn` on a new virtual thread. An exception that escapes it goes to the error handler.
/// The caller may yield to other threads.
template <detail::Callable Fn>
VirtualThread startVirtual(ThreadOptions options, Fn&& fn) {
  return VirtualThread(detail::startThread(
      std::move(options), detail::recipeFor<void>(std::forward<Fn>(fn)), detail::HasReader::no));
}

template <detail::Callable Fn>
VirtualThread startVirtual(std::string_view name, Fn&& fn) {
  return startVirtual(ThreadOptions{.name = std::string(name)}, std::forward<Fn>(fn));
}

template <detail::Callable Fn>
VirtualThread startVirtual(Fn&& fn) {
  return startVirtual(ThreadOptions(), std::forward<Fn>(fn));
}

/// `startVirtual`, with the result or the exception in a future.
template <detail::Callable Fn>
Future<detail::ResultOf<Fn>> async(ThreadOptions options, Fn&& fn) {
  using T = detail::ResultOf<Fn>;
  return Future<T>(detail::ResultRef(detail::startThread(
      std::move(options), detail::recipeFor<T>(std::forward<Fn>(fn)), detail::HasReader::yes)));
}

template <detail::Callable Fn>
Future<detail::ResultOf<Fn>> async(std::string_view name, Fn&& fn) {
  return weft::async(ThreadOptions{.name = std::string(name)}, std::forward<Fn>(fn));
}

template <detail::Callable Fn>
Future<detail::ResultOf<Fn>> async(Fn&& fn) {
  return weft::async(ThreadOptions(), std::forward<Fn>(fn));
}

}  // namespace weft
