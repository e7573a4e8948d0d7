#pragma once

// A channel has two locks. `mutex_` is held while items move, and `queueLock_` is taken inside it.
// `close` takes only the second, so it never waits for a fiber and a stop callback can call it.
//
// Plain items move in a few instructions, so for them `queueLock_` alone does for both. That is,
// unless somebody holds `mutex_`: a select, or a send that has to allocate.

#include <weft/detail/channel_core.hpp>

#include "sched/src/fiber/fiber.hpp"

namespace weft::detail {

// Which lock this holds is decided at run time, which the analysis cannot follow.
class ChannelCore::ItemLock {
 public:
  /// Tag for a caller that has called `lockItems`, and will call `unlockItems` itself.
  struct Borrowed {};

  ItemLock(ChannelCore& channel, Borrowed /*tag*/) noexcept
      : channel_(channel), held_(Held::borrowed) {}

  ItemLock(ChannelCore& channel, bool sends) noexcept : channel_(channel) {
    if (channel.buffer_.type().plain) {
      channel.queueLock_.lock();
      if (!channel.itemsLocked_ && !(sends && mayAllocate())) return;
      channel.queueLock_.unlock();
    }
    held_ = Held::mutex;
    channel.lockItems();
  }

  ~ItemLock() { end(); }
  ItemLock(const ItemLock&) = delete;
  ItemLock& operator=(const ItemLock&) = delete;

  void end() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ == Held::queueLock) channel_.queueLock_.unlock();
    if (held_ == Held::mutex) channel_.unlockItems();
    held_ = Held::nothing;
  }

  [[nodiscard]] bool mayAllocate() const noexcept {
    return channel_.buffer_.mustGrow() && channel_.buffer_.size() < channel_.capacity_;
  }

  // These take and release `queueLock_`, unless this guard holds it throughout.

  void lock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != Held::queueLock) channel_.queueLock_.lock();
  }

  void unlock() noexcept WEFT_NO_THREAD_SAFETY_ANALYSIS {
    if (held_ != Held::queueLock) channel_.queueLock_.unlock();
  }

 private:
  enum class Held : std::uint8_t { queueLock, mutex, borrowed, nothing };

  ChannelCore& channel_;
  Held held_ = Held::queueLock;
};

}  // namespace weft::detail
