#include "call_batch.hpp"

#include "ring.hpp"

namespace weft::detail {

struct CallBatch::Call : ListLinks<Call> {
  void finish(long outcome) noexcept {
    result = outcome;
    if (parker.claim(ticket)) parker.deliver(Placement::last);
  }

  const Transfer& transfer;
  Parker& parker;
  WaitTicket ticket;
  long result = 0;
};

CallBatch::CallBatch(std::unique_ptr<Ring> ring) noexcept
    : ring_(std::move(ring)), usable_(ring_ != nullptr) {}

CallBatch::~CallBatch() = default;

long CallBatch::join(const Transfer& transfer) noexcept {
  owner_.assertOwner();
  Parker& self = Parker::current();
  Call call{{}, transfer, self, self.arm(WaitReason::batch, Cancellable::no)};
  {
    const LockGuard held(lock_);
    calls_.pushBack(call);
    pending_.store(true, std::memory_order_relaxed);  // Others take the lock before they look.
  }
  self.park({});
  return call.result;
}

// accept has no MSG_DONTWAIT, but a ring's accept never blocks the thread, and can be taken back.
std::optional<long> CallBatch::tryAccept(int listener, sockaddr* peer, socklen_t* size,
                                         int flags) noexcept {
  owner_.assertOwner();
  if (!usable_) return std::nullopt;
  std::optional<long> result;
  io_uring_sqe* request = io_uring_get_sqe(ring_->get());
  io_uring_prep_accept(request, listener, peer, size, flags);
  io_uring_sqe_set_data(request, &result);
  request = io_uring_get_sqe(ring_->get());
  io_uring_prep_cancel(request, &result, 0);
  io_uring_sqe_set_data(request, nullptr);

  const int submitted = std::max(io_uring_submit(ring_->get()), 0);
  if (submitted < 2) usable_ = false;  // As in `submit`.
  ring_->reapAll(submitted, [&](void* data, int outcome) {
    if (data) result = outcome == -ECANCELED || outcome == -EINTR ? -EAGAIN : outcome;
  });
  return result;
}

CallBatch::Calls CallBatch::takeAll() noexcept {
  const LockGuard held(lock_);
  pending_.store(false, std::memory_order_relaxed);
  return std::exchange(calls_, {});
}

std::size_t CallBatch::callOneByOne(Calls& calls) noexcept {
  std::size_t count = 0;
  for (; Call* call = calls.popFront(); ++count) call->finish(call->transfer.callDirectly());
  return count;
}

std::size_t CallBatch::takeOver() noexcept {
  Calls calls = takeAll();
  return callOneByOne(calls);
}

std::size_t CallBatch::flush() noexcept {
  owner_.assertOwner();
  if (empty()) return 0;
  Calls calls = takeAll();
  std::size_t count = 0;
  while (usable_ && !calls.empty() && Calls::next(*calls.front())) count += submit(calls);
  return count + callOneByOne(calls);
}

// Sends a ring's worth from the front of `calls`, and returns how many the kernel took.
std::size_t CallBatch::submit(Calls& calls) noexcept {
  int prepared = 0;
  for (Call* call = calls.front(); call; call = Calls::next(*call), ++prepared) {
    io_uring_sqe* request = io_uring_get_sqe(ring_->get());
    if (!request) break;
    const Transfer& transfer = call->transfer;
    if (transfer.direction == Direction::read) {
      io_uring_prep_recv(request, transfer.descriptor, transfer.data, transfer.size,
                         Transfer::flags);
    } else {
      io_uring_prep_send(request, transfer.descriptor, transfer.data, transfer.size,
                         Transfer::flags);
    }
    io_uring_sqe_set_data(request, call);
  }

  const int submitted = std::max(io_uring_submit(ring_->get()), 0);
  // The kernel is short of memory. What it left in the queue must never be submitted, since those
  // calls are now made directly.
  if (submitted < prepared) usable_ = false;

  auto finish = [&](void* data, int result) {
    auto& call = *static_cast<Call*>(data);
    calls.remove(call);
    call.finish(result);
  };
  ring_->reapAll(submitted, finish);
  batches_.add(submitted > 0 ? 1 : 0);
  batchedCalls_.add(static_cast<unsigned>(submitted));
  return static_cast<std::size_t>(submitted);
}

}  // namespace weft::detail
