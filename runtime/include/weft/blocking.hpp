#pragma once

#include <weft/detail/payload.hpp>

namespace weft {

namespace detail {
WEFT_API void runBlocking(Payload& call);
}

/// Runs `fn` on an ordinary thread of the blocking pool, and parks meanwhile. Returns its result or
/// rethrows its exception. It is for calls that would hold a carrier, such as stdio or `rename`.
///
/// If the caller is cancelled, a call that is still queued never runs, and one that has started is
/// waited for; then it throws `Cancelled`.
template <class Fn>
requires std::is_invocable_v<Fn&>
auto blocking(Fn&& fn) -> std::remove_cv_t<std::invoke_result_t<Fn&>> {
  using T = std::remove_cv_t<std::invoke_result_t<Fn&>>;
  detail::Call<std::reference_wrapper<std::remove_reference_t<Fn>>, T> call(std::in_place, fn);
  detail::runBlocking(call);
  return call.take();
}

}  // namespace weft
