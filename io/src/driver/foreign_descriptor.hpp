#pragma once

// Waiting on descriptors that Weft does not own.
//
// Such a number can come to mean another file at any time, and other threads and processes may use
// the file. So nothing is remembered of its readiness: each wait arms a one-shot, level-triggered
// registration, which fires at once if the file is ready.
//
// An event wakes all who poll. Of the takers, whose calls use up what made the file ready, it wakes
// one and arms the registration again. While the file stays ready, each event wakes twice as many.
//
// A call that has waited must not go on with whatever file has the number by then. So it fails once
// the file is seen to go: by `noteClosing`, or because epoll, which knows a registration by number
// and file, no longer finds the one under which the call waited.

#include <cstdint>
#include <optional>
#include <span>
#include <weft/deadline.hpp>

#include "readiness.hpp"
#include "sched/src/base/for_hooks.hpp"

namespace weft::detail {

class Poller;
class ForeignDescriptor;

/// One call's interest in a descriptor. The runtime must have started.
class WEFT_FOR_HOOKS DescriptorWatch {
 public:
  /// `events` are those of `poll`.
  DescriptorWatch(int descriptor, std::uint32_t events) noexcept;
  /// For a call that reads, accepts or writes.
  DescriptorWatch(int descriptor, Direction taking) noexcept;
  DescriptorWatch(DescriptorWatch&& other) noexcept;
  DescriptorWatch& operator=(DescriptorWatch&&) = delete;
  ~DescriptorWatch();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] bool closed() const noexcept;

  /// Parks until one of them may be ready or has been closed. Returns 0, -ETIMEDOUT, -ECANCELED, or
  /// why the kernel would not watch one.
  static long awaitAny(std::span<DescriptorWatch> watches, Deadline deadline) noexcept;

  /// The same for this one, with -EBADF if it has been closed.
  long await(Deadline deadline) noexcept;

  /// The same, but what ends the wait, apart from a close, is that `other` is readable.
  long awaitThrough(int other, Deadline deadline) noexcept;

  /// Keeps this process's other fibers out of a call that could block if two made it at once.
  /// Returns as `await` does. If it returns 0, the caller must call `endTurn`.
  long takeTurn(Direction direction, Deadline deadline) noexcept;
  void endTurn(Direction direction) noexcept;

  [[nodiscard]] static bool isWatched(int descriptor) noexcept;

  /// Fails the calls that wait on these numbers. Call it, on any thread, before closing or
  /// replacing the descriptors.
  static void noteClosing(unsigned first, unsigned last) noexcept;
  /// Call it afterwards. It fails the waits that began in between, whose registrations the kernel
  /// has dropped, and leaves alone those for a number's next file. It keeps `errno`.
  static void noteClosed(unsigned first, unsigned last) noexcept;

  // Only a poller calls these.

  /// Wakes the waiters for epoll's event bits. Returns whether it woke a thread.
  static bool notify(ForeignDescriptor& record, std::uint32_t events) noexcept;

  /// Puts one of Weft's sockets into the poller's main set, from which any waits on its number move
  /// out. Returns 0 or the negated error number.
  static long addOwnSocket(int socket, Poller& poller, Readiness& readiness) noexcept;

 private:
  struct Entry;

  [[nodiscard]] WaitQueue& queue() const noexcept;
  long enlist(Entry& entry) noexcept;
  long arm(Wakeups& stale) noexcept;
  void withdraw(Entry& entry) noexcept;

  ForeignDescriptor* record_;  // Null if there is no memory for it.
  int descriptor_;
  std::optional<std::uint32_t> events_;  // Empty if it wants to hear only of a close.
  std::optional<Direction> taking_;
  std::uint32_t generation_ = 0;
  std::optional<std::uint32_t> registration_;  // Set by its first wait.
};

/// The events that the descriptor has now, as `poll` would report them.
WEFT_FOR_HOOKS std::uint32_t eventsNow(int descriptor, std::uint32_t events) noexcept;

}  // namespace weft::detail
