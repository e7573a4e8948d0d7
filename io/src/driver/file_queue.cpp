#include "file_queue.hpp"

#include "ring.hpp"
#include "sched/src/sync/waiter.hpp"

namespace weft::detail {

struct FileQueue::Request final : RingRequest, ListLinks<Request> {
  Request(FileQueue& owner, const FileCall& wanted, Epilogue& then) noexcept
      : queue(owner), call(wanted), epilogue(then) {}

  struct Trailer final : RingRequest {
    explicit Trailer(Request& owner) noexcept : request(owner) {}
    void complete(int /*outcome*/) noexcept override { request.countCompletion(); }

    Request& request;
  };

  void complete(int outcome) noexcept override {
    callOutcome = outcome;
    countCompletion();
  }

  // The trailer comes first if the kernel has taken only the call.
  void countCompletion() noexcept {
    if (--completionsLeft != 0) return;
    if (FileCall::isFinal(callOutcome)) epilogue.run(callOutcome);
    queue.finish(*this, callOutcome);
  }

  FileQueue& queue;
  const FileCall& call;
  Epilogue& epilogue;
  Parker& parker = Parker::current();
  // Only the unblocker uses these.
  Trailer trailer{*this};
  int completionsLeft = 2;
  int callOutcome = 0;
  // Under the queue's lock.
  WaitTicket ticket{};
  bool submitted = false;
  bool givenUp = false;
  bool cancelling = false;
  std::optional<int> result;
};

void FileQueue::enqueue(Request& request, UniqueLock& held) noexcept {
  const bool first = queue_.empty();
  queue_.pushBack(request);
  held.unlock();
  if (first) unblocker_.signal();
}

long FileQueue::perform(const FileCall& call, Deadline deadline, Epilogue& epilogue) noexcept {
  Request request(*this, call, epilogue);
  Parker& self = request.parker;
  UniqueLock held(lock_);
  request.ticket = self.arm(WaitReason::file, Cancellable::yes);
  enqueue(request, held);
  const WaitOutcome outcome = self.park(deadline);
  if (outcome == WaitOutcome::notified) return *request.result;

  const long givenUp = outcome == WaitOutcome::timedOut ? -ETIMEDOUT : -ECANCELED;
  held.lock();
  if (!request.submitted) {
    queue_.remove(request);
    return givenUp;
  }
  if (!request.result) {
    request.givenUp = true;
    request.ticket = self.arm(WaitReason::file, Cancellable::no);
    enqueue(request, held);
    self.park({});
  }
  // Some kernels let their internal code for an interrupted call through, as from a leased file.
  constexpr long restartSystemCall = 512;
  const long result = *request.result;
  return result == -ECANCELED || result == -EINTR || result == -restartSystemCall ? givenUp
                                                                                  : result;
}

void FileQueue::fill(Ring& ring, unsigned spare) noexcept {
  UniqueLock held(lock_);
  while (!queue_.empty() && io_uring_sq_space_left(ring.get()) >= spare + 2) {
    Request& request = *queue_.popFront();
    io_uring_sqe& entry = *io_uring_get_sqe(ring.get());
    RingRequest* const tag = &request;
    if (std::exchange(request.submitted, true)) {
      io_uring_prep_cancel(&entry, tag, 0);
      io_uring_sqe_set_data(&entry, nullptr);
      request.cancelling = true;
      cancelling_.pushBack(request);
    } else {
      request.call.prepare(entry);
      io_uring_sqe_set_data(&entry, tag);
      entry.flags |= IOSQE_IO_HARDLINK;
      io_uring_sqe& trailer = *io_uring_get_sqe(ring.get());
      io_uring_prep_nop(&trailer);
      io_uring_sqe_set_data(&trailer, static_cast<RingRequest*>(&request.trailer));
    }
  }
  const bool more = !queue_.empty();
  held.unlock();
  if (more) unblocker_.signal();
}

bool FileQueue::requeueCancels() noexcept {
  const LockGuard held(lock_);
  const bool any = !cancelling_.empty();
  while (Request* request = cancelling_.popFront()) {
    request->cancelling = false;
    queue_.pushBack(*request);
  }
  return any;
}

void FileQueue::finish(Request& request, int result) noexcept {
  UniqueLock held(lock_);
  if (auto& list = request.cancelling ? cancelling_ : queue_; list.contains(request))
    list.remove(request);
  // Also what a request gets for which the kernel could start no worker.
  request.result = result == -ECANCELED && !request.givenUp ? -EAGAIN : result;
  Parker& parker = request.parker;
  const bool wakes = parker.claim(request.ticket);
  held.unlock();
  if (wakes) parker.deliver(Placement::last);
}

}  // namespace weft::detail
