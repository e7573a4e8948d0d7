#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <span>

#include "io/src/base/descriptor.hpp"

namespace weft::detail {

/// An eventfd that wakes a thread which sleeps on descriptors.
class WakeupEvent {
 public:
  [[nodiscard]] int descriptor() const noexcept { return event_.get(); }

  void signal() const noexcept {
    const std::uint64_t one = 1;
    systemCall(SYS_write, descriptor(), &one, sizeof one);
  }

  /// Clears the eventfd. An edge-triggered watcher need not call it, since each signal is an edge.
  void reset() const noexcept {
    std::uint64_t count = 0;
    systemCall(SYS_read, descriptor(), &count, sizeof count);
  }

  /// Puts a new eventfd under the same number. After a fork, the processes share the old one and
  /// would clear each other's signals.
  [[nodiscard]] std::error_code renew() const noexcept {
    return event_.replaceWith(Descriptor(create()));
  }

 private:
  static long create() noexcept { return systemCall(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); }

  Descriptor event_{create(), "an eventfd"};
};

class EpollSet {
 public:
  enum class Wait : int { no = 0, forever = -1 };

  [[nodiscard]] int descriptor() const noexcept { return set_.get(); }

  /// Returns 0 or the negated error number.
  long control(int operation, int watched, std::uint32_t events, void* tag) const noexcept {
    epoll_event event{.events = events, .data = {.ptr = tag}};
    return systemCall(SYS_epoll_ctl, descriptor(), operation, watched, &event);
  }

  /// Adds a descriptor during set-up. Throws on an error.
  void add(int watched, std::uint32_t events, void* tag) const {
    const long result = control(EPOLL_CTL_ADD, watched, events, tag);
    if (result < 0) throw std::system_error(errorOf(result), "weft: cannot add to an epoll set");
  }

  /// Returns the part of `buffer` that it filled.
  std::span<epoll_event> collect(std::span<epoll_event> buffer, Wait wait) const noexcept;

 private:
  Descriptor set_{systemCall(SYS_epoll_create1, EPOLL_CLOEXEC), "an epoll set"};
};

}  // namespace weft::detail
