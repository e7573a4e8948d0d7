#include "accept_ring.hpp"

#include <algorithm>

#include "ring.hpp"

namespace weft::detail {

AcceptRing::AcceptRing(std::unique_ptr<Ring> ring) noexcept
    : ring_(std::move(ring)), usable_(ring_ != nullptr) {}

AcceptRing::~AcceptRing() = default;

std::optional<long> AcceptRing::tryAccept(int listener, sockaddr* peer, socklen_t* size,
                                          int flags) noexcept {
  owner_.assertOwner();
  if (!usable_) return std::nullopt;
  std::optional<long> result;
  io_uring_sqe* request = io_uring_get_sqe(ring_->get());
  io_uring_prep_accept(request, listener, peer, size, flags);
  io_uring_sqe_set_data(request, &result);

  bool cancelMissed = true;
  const auto note = [&](void* data, int outcome) {
    if (data) {
      result = outcome == -ECANCELED || outcome == -EINTR ? -EAGAIN : outcome;
    } else {
      cancelMissed = outcome == -ENOENT;
    }
  };
  // If a client comes just as the kernel begins to watch the listener, the accept is set aside for
  // another try, where a cancellation does not find it. Should another thread take that client, the
  // accept waits for the next, and must be cancelled again.
  unsigned pending = 0;
  for (int queued = 2; usable_ && !result && cancelMissed; queued = 1) {
    cancelMissed = false;
    request = io_uring_get_sqe(ring_->get());
    io_uring_prep_cancel(request, &result, 0);
    io_uring_sqe_set_data(request, nullptr);
    const int submitted = std::max(io_uring_submit(ring_->get()), 0);
    // The kernel is short of memory. What it left in the queue must never be submitted.
    if (submitted < queued) usable_ = false;
    pending += submitted;
    pending -= ring_->reap(note);
  }
  ring_->reapAll(pending, note);
  return result;
}

}  // namespace weft::detail
