#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <weft/channel.hpp>
#include <weft/deadline.hpp>

namespace weft {

namespace detail {

template <class T, class Handler>
struct ReceiveCase {
  ChannelCore::Case describe() { return {.channel = &channel, .payload = &item}; }
  void handle(const ChannelCore::Case& /*chosen*/) { std::invoke(handler, std::move(item)); }

  ChannelCore& channel;
  Handler handler;
  std::optional<T> item{};
};

// `Item` is a reference, or the copy that is sent in place of an lvalue.
template <class Item, class Handler>
struct SendCase {
  ChannelCore::Case describe() {
    return {.channel = &channel, .payload = std::addressof(item), .sends = true};
  }
  void handle(const ChannelCore::Case& chosen) { std::invoke(handler, !chosen.closed); }

  ChannelCore& channel;
  Item item;
  Handler handler;
};

template <class Handler>
struct TimeoutCase {
  ChannelCore::Case describe() { return {.deadline = deadline}; }
  void handle(const ChannelCore::Case& /*chosen*/) { std::invoke(handler); }

  Deadline deadline;
  Handler handler;
};

template <class T>
concept SelectCase = !std::is_reference_v<T> && requires(T each) {
  { each.describe() } -> std::same_as<ChannelCore::Case>;
};

}  // namespace detail

/// A case for `select`. The handler gets a `std::optional<T>`, as from `receive`.
template <class T, std::invocable<std::optional<T>> Handler>
detail::ReceiveCase<T, Handler> onReceive(Channel<T>& channel, Handler handler) {
  return {detail::coreOf(channel), std::move(handler)};
}

/// A case for `select`. The handler gets a `bool`, as from `send`. `item` is moved from only if it
/// was sent, so the case must be made in the call to `select`.
template <class T, std::invocable<bool> Handler>
detail::SendCase<T&, Handler> onSend(Channel<T>& channel, std::type_identity_t<T>&& item,
                                     Handler handler) {
  return {detail::coreOf(channel), item, std::move(handler)};
}

template <class T, std::invocable<bool> Handler>
detail::SendCase<T, Handler> onSend(Channel<T>& channel, const std::type_identity_t<T>& item,
                                    Handler handler) {
  return {detail::coreOf(channel), item, std::move(handler)};
}

/// A case for `select`, chosen if no other can be by then. With zero, the select does not wait.
template <std::invocable Handler>
detail::TimeoutCase<Handler> onTimeout(Deadline deadline, Handler handler) {
  return {deadline, std::move(handler)};
}

/// Parks until one of the cases can go ahead, does that one alone, calls its handler and returns
/// its index. A closed channel can always go ahead. Among several, each is as likely. Throws
/// `Cancelled`.
template <detail::SelectCase... Cases>
requires(sizeof...(Cases) > 0) std::size_t select(Cases&&... cases) {
  std::array<detail::ChannelCore::Case, sizeof...(Cases)> described{cases.describe()...};
  const std::size_t chosen = detail::ChannelCore::select(described);
  std::size_t index = 0;
  ((index++ == chosen ? cases.handle(described[chosen]) : void()), ...);
  return chosen;
}

}  // namespace weft
