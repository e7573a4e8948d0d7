#pragma once

#include <concepts>
#include <type_traits>
#include <utility>
#include <weft/stream.hpp>
#include <weft/virtual_thread.hpp>

namespace weft {

namespace detail {
/// `transport` may be null. Otherwise the callable must keep it alive.
WEFT_API CompletionRef startThreadWhenReadable(ThreadOptions&& options, Transport* transport,
                                               Deadline deadline, const Recipe& recipe);
}  // namespace detail

/// Takes a stream, and runs `fn(stream)` on a new virtual thread once there is something to read:
/// bytes, the end of the stream or an error. Until then the thread has no stack, so an idle
/// connection costs less than a kilobyte. It also starts at the deadline, and when it is cancelled.
///
/// Now and then it starts with nothing to read, as when only part of a TLS record has come. A read
/// with a deadline of `0s` tells. This call never parks, and the thread is otherwise as
/// `startVirtual` makes it.
template <std::derived_from<Stream> AnyStream, std::invocable<AnyStream> Fn>
VirtualThread startWhenReadable(ThreadOptions options, AnyStream stream, Deadline deadline, Fn fn) {
  detail::Transport* transport = detail::transportOf(stream);
  auto body = [stream = std::move(stream), fn = std::move(fn)]() mutable {
    static_cast<void>(std::invoke(fn, std::move(stream)));
  };
  return VirtualThread(detail::startThreadWhenReadable(std::move(options), transport, deadline,
                                                       detail::recipeFor<void>(std::move(body))));
}

template <std::derived_from<Stream> AnyStream, std::invocable<AnyStream> Fn>
VirtualThread startWhenReadable(AnyStream stream, Deadline deadline, Fn fn) {
  return startWhenReadable(ThreadOptions(), std::move(stream), deadline, std::move(fn));
}

}  // namespace weft
