#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <weft/detail/channel_core.hpp>

namespace weft {

/// A bounded first-in, first-out queue between any number of threads.
template <class T>
class Channel {
 public:
  /// Capacity 0 is a rendezvous: a send waits for its receiver. Memory is taken as items arrive.
  explicit Channel(std::size_t capacity) noexcept : core_(detail::itemType<T>, capacity) {}

  /// Parks while the channel is full, and only then throws `Cancelled`. False once it is closed.
  /// `item` is moved from only if it was sent.
  bool send(T&& item) { return core_.send(std::addressof(item)); }
  bool send(const T& item) { return send(T(item)); }

  /// Parks while the channel is empty. Empty once it is closed and drained. Throws `Cancelled`.
  std::optional<T> receive() {
    std::optional<T> item;
    core_.receive(&item);
    return item;
  }

  /// Fails waiting and later sends. Items already in the channel can still be received.
  void close() noexcept { core_.close(); }

 private:
  detail::ChannelCore core_;
};

}  // namespace weft
