#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <weft/detail/channel_core.hpp>

namespace weft {

template <class T>
class Channel;

namespace detail {
template <class T>
ChannelCore& coreOf(Channel<T>& channel) noexcept {
  return channel.core_;
}
}  // namespace detail

/// A bounded first-in, first-out queue between any number of threads.
template <class T>
class Channel {
 public:
  /// Capacity 0 is a rendezvous: a send waits for its receiver. Memory is taken as items arrive,
  /// and given back as they leave.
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

  // These wait for no room and no item, and do not throw `Cancelled`.

  /// False if the channel is full or closed. `item` is moved from only if it was sent.
  [[nodiscard]] bool trySend(T&& item) { return core_.sendIfRoom(std::addressof(item)); }
  [[nodiscard]] bool trySend(const T& item) { return trySend(T(item)); }

  /// Empty if the channel has no item and no sender waits.
  [[nodiscard]] std::optional<T> tryReceive() {
    std::optional<T> item;
    core_.receiveIfAny(&item);
    return item;
  }

  /// The items in the channel, without those of senders that wait for room.
  [[nodiscard]] std::size_t size() const noexcept { return core_.size(); }

  /// Fails waiting and later sends. Items already in the channel can still be received.
  void close() noexcept { core_.close(); }

  /// For `for (T& item : channel)`, which receives until the channel is closed and drained.
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Channel& channel) : channel_(&channel), item_(channel.receive()) {}

    T& operator*() const { return *item_; }
    Iterator& operator++() {
      item_.reset();
      channel_->core_.receive(&item_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !item_; }

   private:
    Channel* channel_;
    mutable std::optional<T> item_;
  };

  Iterator begin() { return Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  friend detail::ChannelCore& detail::coreOf<>(Channel& channel) noexcept;

  mutable detail::ChannelCore core_;
};

}  // namespace weft
