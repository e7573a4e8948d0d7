#pragma once

// When a descriptor should move to another carrier's epoll set. A woken thread runs on the carrier
// that collected its event, so the set also decides where the thread runs. There are two reasons:
//
// - Its thread keeps being taken to another carrier. Each wait then costs a steal, so it follows.
// - Its thread waits in quick succession while the other carriers are idle, or share its CPU. The
//   threads that it talks to may be on those, and each message then has to wake an OS thread for no
//   gain. All such descriptors gather on the first carrier of the group.

#include <chrono>
#include <cstdint>

namespace weft::detail {

class Poller;

/// One descriptor's recent waits. All zeros is its first state. Calls must not overlap.
class PollerAffinity {
 public:
  /// Notes that the caller is about to wait for a descriptor of `present`. Returns the poller to
  /// which the descriptor should move, or null. It follows after `waitsToFollow` waits in a row on
  /// other carriers.
  [[nodiscard]] Poller* noteWait(const Poller& present, std::uint8_t waitsToFollow) noexcept;

 private:
  [[nodiscard]] bool noteLoneWait() noexcept;

  // Small, since each idle connection has one. Only differences are used, so it may wrap.
  using Microseconds = std::chrono::duration<std::uint32_t, std::micro>;

  Microseconds firstLoneWait_;
  std::uint8_t loneWaits_;       // In a row.
  std::uint8_t waitsElsewhere_;  // In a row.
};

}  // namespace weft::detail
