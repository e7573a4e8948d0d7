#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <weft/executor_service.hpp>

namespace weft {

struct ExecutorOptions {
  /// Threads are named `name-1`, `name-2` and so on. The default is `pool`.
  std::string name{};
  /// Further tasks wait in order, and own no stack meanwhile. Zero throws. The default is no limit.
  std::optional<std::size_t> maxRunning{};
  /// Further tasks are rejected. Zero means no queue. The default is no limit.
  std::optional<std::size_t> maxQueued{};
};

/// Gives each task a new virtual thread.
class WEFT_API Executor : public ExecutorService {
 public:
  explicit Executor(const ExecutorOptions& options);

  /// Throws `Rejected`. The caller may give way to other threads.
  template <detail::Callable Fn>
  Future<detail::ResultOf<Fn>> submit(Fn&& fn) & {
    using T = detail::ResultOf<Fn>;
    return Future<T>(accept(detail::recipeFor<T>(std::forward<Fn>(fn)), IfRejected::raise));
  }

  /// Empty in place of throwing `Rejected`.
  template <detail::Callable Fn>
  [[nodiscard]] std::optional<Future<detail::ResultOf<Fn>>> trySubmit(Fn&& fn) & {
    using T = detail::ResultOf<Fn>;
    Future<T> future(accept(detail::recipeFor<T>(std::forward<Fn>(fn)), IfRejected::returnEmpty));
    return future.valid() ? std::optional(std::move(future)) : std::nullopt;
  }

 private:
  enum class IfRejected { raise, returnEmpty };

  detail::ResultRef accept(const detail::Recipe& recipe, IfRejected ifRejected);
};

/// Throws `std::invalid_argument` for a bad option.
[[nodiscard]] inline Executor newVirtualThreadPool(const ExecutorOptions& options = {}) {
  return Executor(options);
}

}  // namespace weft
