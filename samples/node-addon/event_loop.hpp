#pragma once

#include <node_api.h>
#include <uv.h>

#include <functional>
#include <optional>
#include <weft/completion_queue.hpp>

#include "js_values.hpp"

namespace addon {

/// Brings the results of tasks to the event loop of the main thread or of one worker, and keeps
/// that loop alive while any are due. Only the loop's thread may call it. When the thread ends, it
/// cancels the tasks, waits for them and deletes itself.
class EventLoop {
 public:
  /// Made on the first call for each environment.
  static EventLoop& of(napi_env env);

  /// For work that belongs to no tenant.
  weft::Executor& executor() { return executor_; }

  /// Runs `work` on `executor`, and returns a promise of what `convert` makes of its ready future
  /// on this thread. `convert` outlives the task, and is destroyed before any code that awaits
  /// the promise runs. Throws `weft::Rejected`.
  template <class Work, class Convert>
  napi_value submit(weft::Executor& executor, Work work, Convert convert) {
    // The promise is made last, since one that is never resolved leaks.
    const auto deferred = std::make_shared<napi_deferred>();
    results_->submit(executor, std::move(work),
                     [this, deferred, convert = std::move(convert)](auto future) mutable {
                       resolve(*deferred, [&] { return Convert(std::move(convert))(future); });
                     });
    if (++due_ == 1) uv_ref(handle());
    return call(napi_create_promise, env_, deferred.get());
  }

 private:
  explicit EventLoop(napi_env env);

  uv_handle_t* handle() { return reinterpret_cast<uv_handle_t*>(&watch_); }
  void resolve(napi_deferred deferred, const std::function<napi_value()>& makeValue);
  void close();

  napi_env env_;
  weft::Executor executor_ = weft::newVirtualThreadPool({.name = "addon"});
  std::optional<weft::CompletionQueue> results_;  // Empty once the thread is ending.
  std::size_t due_ = 0;
  uv_poll_t watch_{};
  napi_async_context context_ = nullptr;
  napi_async_cleanup_hook_handle cleanup_ = nullptr;
};

}  // namespace addon
