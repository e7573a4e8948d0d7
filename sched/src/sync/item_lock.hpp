#pragma once

// A channel has two locks. `mutex_` is held while items move, and `queueLock_` is taken inside it.
// `close` takes only the second, so it never waits for a fiber and a stop callback can call it.
//
// Plain items move in a few instructions, so for them `queueLock_` alone does for both. That is,
// unless somebody holds `mutex_`: a call that has to allocate, or a select that also has items of
// another kind.

#include <weft/detail/channel_core.hpp>

#include "sched/src/fiber/fiber.hpp"

namespace weft::detail {

// Which lock this holds is decided at run time, which the analysis cannot follow.
class ChannelCore::ItemLock {
 public:
  /// What a caller holds, and will release itself: `queueLock_`, or what `lockItems` takes.
  enum class Borrowed : bool { queueLock, mutex };

  ItemLock(ChannelCore& channel, Borrowed lock) noexcept
      : channel_(channel),
        held_(lock == Borrowed::mutex ? Held::mutex : Held::queueLock),
        owned_(false) {}

  ItemLock(ChannelCore& channel, bool sends) noexcept : channel_(channel) {
    if (channel.buffer_.type().plain) {
      channel.queueLock_.lock();
      if (!needsMutex(channel, sends)) return;
      channel.queueLock_.unlock();
    }
    held_ = Held::mutex;
    channel.lockItems();
  }

  ~ItemLock() { end(); }
  ItemLock(const ItemLock&) = delete;
  ItemLock& operator=(const ItemLock&) = delete;

  void end() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (!std::exchange(owned_, false)) return;
    if (held_ == Held::queueLock) {
      channel_.queueLock_.unlock();
    } else {
      channel_.unlockItems();
    }
  }

  [[nodiscard]] static bool sendMayAllocate(const ChannelCore& channel) noexcept {
    return channel.buffer_.mustGrow() && channel.buffer_.size() < channel.capacity_;
  }

  /// For a channel of plain items, whose `queueLock_` the caller holds.
  [[nodiscard]] static bool needsMutex(const ChannelCore& channel, bool sends) noexcept {
    return channel.itemsLocked_ || (sends ? sendMayAllocate(channel) : channel.buffer_.mayShrink());
  }

  // These take and release `queueLock_`, unless this guard holds it throughout.

  void lock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != Held::queueLock) channel_.queueLock_.lock();
  }

  void unlock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != Held::queueLock) channel_.queueLock_.unlock();
  }

 private:
  enum class Held : bool { queueLock, mutex };

  ChannelCore& channel_;
  Held held_ = Held::queueLock;
  bool owned_ = true;
};

}  // namespace weft::detail
