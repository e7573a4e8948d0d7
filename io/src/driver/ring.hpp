#pragma once

#include <liburing.h>

#include "ring_request.hpp"

namespace weft::detail {

/// Owns an io_uring that can do all that Weft asks of one.
class Ring {
 public:
  /// Throws `std::system_error` if the kernel refuses it, or lacks something.
  explicit Ring(unsigned entries);
  ~Ring() { io_uring_queue_exit(&ring_); }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  /// Throws `std::system_error`.
  void limitWorkers(unsigned maxWorkers);

  [[nodiscard]] io_uring* get() noexcept { return &ring_; }

  /// Takes back the requests that the kernel has not consumed, and calls `handle` with each.
  template <class Handle>
  void withdraw(Handle handle) noexcept {
    io_uring_sq& queue = ring_.sq;
    const unsigned consumed = *queue.khead;
    for (unsigned i = consumed; i != queue.sqe_tail; ++i) handle(queue.sqes[i & queue.ring_mask]);
    *queue.ktail = queue.sqe_head = queue.sqe_tail = consumed;
  }

  /// Calls `handle(userData, result)` for each completion there is, and returns how many.
  template <class Handle>
  unsigned reap(Handle handle) noexcept {
    unsigned count = 0;
    for (io_uring_cqe* done = nullptr; io_uring_peek_cqe(&ring_, &done) == 0; ++count) {
      void* const data = io_uring_cqe_get_data(done);
      const int result = done->res;
      io_uring_cqe_seen(&ring_, done);
      handle(data, result);
    }
    return count;
  }

  /// The same, but waits until it has had `count`.
  template <class Handle>
  void reapAll(unsigned count, Handle handle) noexcept {
    for (io_uring_cqe* next = nullptr; (count -= reap(handle)) > 0;)
      io_uring_wait_cqe(&ring_, &next);
  }

 private:
  io_uring ring_{};
};

}  // namespace weft::detail
