#include "event_loop.hpp"

#include <chrono>
#include <memory>
#include <system_error>

namespace addon {
namespace {

// More than the process admits, so this fills only if the loop falls behind.
constexpr std::size_t maxResultsDue = 4096;
// Results that are left over wait for the loop's next turn.
constexpr std::chrono::milliseconds maxDrainTime{1};

// Opens one of Node-API's scopes, and closes it when the returned guard is destroyed.
template <class Scope, class Open, class... Arguments>
auto enter(Open open, napi_status (*close)(napi_env, Scope*), napi_env env,
           Arguments... arguments) {
  auto leave = [env, close](Scope* scope) { close(env, scope); };
  return std::unique_ptr<Scope, decltype(leave)>(call<Scope*>(open, env, arguments...), leave);
}

}  // namespace

EventLoop& EventLoop::of(napi_env env) {
  auto* loop = static_cast<EventLoop*>(call<void*>(napi_get_instance_data, env));
  if (!loop) {
    loop = new EventLoop(env);
    check(env, napi_set_instance_data(env, loop, nullptr, nullptr));
  }
  return *loop;
}

EventLoop::EventLoop(napi_env env) : env_(env), results_(std::in_place, maxResultsDue) {
  context_ = call<napi_async_context>(napi_async_init, env, nullptr,
                                      toJs(env, std::string("SQLITE_TENANTS")));
  const int error =
      uv_poll_init(call<uv_loop_t*>(napi_get_uv_event_loop, env), &watch_, results_->descriptor());
  if (error != 0) throw std::system_error(-error, std::generic_category(), "uv_poll_init");
  watch_.data = this;
  uv_poll_start(&watch_, UV_READABLE, [](uv_poll_t* watch, int /*status*/, int /*events*/) {
    static_cast<EventLoop*>(watch->data)->results_->drain({.time = maxDrainTime});
  });
  uv_unref(handle());
  const napi_async_cleanup_hook atEnd = [](napi_async_cleanup_hook_handle /*hook*/, void* self) {
    static_cast<EventLoop*>(self)->close();
  };
  cleanup_ = call<napi_async_cleanup_hook_handle>(napi_add_async_cleanup_hook, env, atEnd, this);
}

// Leaving the callback scope runs the code that awaits the promise, so that counts as drain time.
void EventLoop::resolve(napi_deferred deferred, const std::function<napi_value()>& makeValue) {
  if (--due_ == 0) uv_unref(handle());
  try {
    const auto handles = enter(napi_open_handle_scope, napi_close_handle_scope, env_);
    const auto callback =
        enter(napi_open_callback_scope, napi_close_callback_scope, env_, nullptr, context_);
    check(env_, napi_resolve_deferred(env_, deferred, makeValue()));
  } catch (const NodeError&) {
    // Node.js refuses these calls while it stops a worker, and nobody is left to tell.
  }
}

void EventLoop::close() {
  // First, since libuv must not watch a descriptor that is closed.
  uv_close(handle(), [](uv_handle_t* closed) {
    const std::unique_ptr<EventLoop> self(static_cast<EventLoop*>(closed->data));
    napi_remove_async_cleanup_hook(self->cleanup_);
  });
  results_.reset();
  napi_async_destroy(env_, context_);
}

}  // namespace addon
