#include "file_call.hpp"

#include <fcntl.h>

#include "io/src/base/file_status.hpp"
#include "poller.hpp"
#include "ring.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/process/os_thread.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

class Once final : public Epilogue {
 public:
  explicit Once(Epilogue* inner) noexcept : inner_(inner) {}

  void run(long result) noexcept override {
    if (inner_) std::exchange(inner_, nullptr)->run(result);
  }

 private:
  Epilogue* inner_;
};

}  // namespace

FileCall FileCall::open(int directory, const char* path, int flags, mode_t mode) noexcept {
  FileCall call(Operation::open, directory);
  call.data_ = path;
  call.flags_ = flags;
  call.count_ = mode;
  return call;
}

FileCall FileCall::transfer(Direction direction, int descriptor, std::span<const iovec> pieces,
                            off_t offset, int flags) noexcept {
  FileCall call(direction == Direction::read ? Operation::read : Operation::write, descriptor);
  call.data_ = pieces.data();
  call.count_ = static_cast<unsigned>(pieces.size());
  call.offset_ = offset;
  call.flags_ = flags;
  return call;
}

FileCall FileCall::sync(int descriptor, bool dataOnly) noexcept {
  return {dataOnly ? Operation::syncData : Operation::sync, descriptor};
}

FileCall FileCall::status(int directory, const char* path, int flags, unsigned wanted,
                          struct statx& status) noexcept {
  FileCall call(Operation::status, directory);
  call.data_ = path;
  call.flags_ = flags;
  call.count_ = wanted;
  call.status_ = &status;
  return call;
}

long FileCall::callDirectly() const noexcept {
  switch (operation_) {
    case Operation::open:
      return systemCall(SYS_openat, descriptor_, data_, flags_, count_);
    case Operation::read:
    case Operation::write:
      return transferDirectly();
    case Operation::sync:
      return systemCall(SYS_fsync, descriptor_);
    case Operation::syncData:
      return systemCall(SYS_fdatasync, descriptor_);
    case Operation::status:
      return fileStatus(descriptor_, static_cast<const char*>(data_), flags_, count_, *status_);
  }
  return -ENOSYS;
}

// The kernel's plainer calls are quicker, and before Linux 4.6 there is none that takes flags.
long FileCall::transferDirectly() const noexcept {
  struct Calls {
    long one, oneAt, many, manyAt, withFlags;
  };
  constexpr Calls reads{SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2};
  constexpr Calls writes{SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2};
  const Calls calls = operation_ == Operation::read ? reads : writes;
  if (flags_ != 0) {
    const long result = systemCall(calls.withFlags, descriptor_, data_, count_, offset_, 0, flags_);
    return result == -ENOSYS ? -EOPNOTSUPP : result;
  }
  if (count_ != 1) {
    return systemCall(offset_ == -1 ? calls.many : calls.manyAt, descriptor_, data_, count_,
                      offset_, 0);
  }
  const iovec& piece = *static_cast<const iovec*>(data_);
  return systemCall(offset_ == -1 ? calls.one : calls.oneAt, descriptor_, piece.iov_base,
                    piece.iov_len, offset_);
}

void FileCall::prepare(io_uring_sqe& request) const noexcept {
  const auto* pieces = static_cast<const iovec*>(data_);
  switch (operation_) {
    case Operation::open:
      io_uring_prep_openat(&request, descriptor_, static_cast<const char*>(data_), flags_, count_);
      // Without this the ring first tries O_NONBLOCK, which means something else to a FIFO.
      io_uring_sqe_set_flags(&request, IOSQE_ASYNC);
      break;
    case Operation::read:
      io_uring_prep_readv2(&request, descriptor_, pieces, count_, offset_, flags_);
      break;
    case Operation::write:
      io_uring_prep_writev2(&request, descriptor_, pieces, count_, offset_, flags_);
      break;
    case Operation::sync:
      io_uring_prep_fsync(&request, descriptor_, 0);
      break;
    case Operation::syncData:
      io_uring_prep_fsync(&request, descriptor_, IORING_FSYNC_DATASYNC);
      break;
    case Operation::status:
      io_uring_prep_statx(&request, descriptor_, static_cast<const char*>(data_), flags_, count_,
                          status_);
      break;
  }
}

long FileCall::offload(Deadline deadline, Epilogue* epilogue) const noexcept {
  Once once(epilogue);
  // Under the test clock a disk takes no time, and the threads keep their order.
  const auto* here = static_cast<const CoreShared*>(CarrierHead::current());
  const bool direct = here ? here->scheduler().policyOf(*here) != nullptr
                           : deadline.never() && !Parker::current().cancelState().hasTimeLimit();
  FileQueue* ring = direct || !Scheduler::ifStarted() ? nullptr : Poller::ofCaller().files();
  long result = direct ? callDirectly() : ring ? ring->perform(*this, deadline, once) : -EAGAIN;
  // A ring gives EAGAIN where the call would not: for O_NONBLOCK, or when it can start no worker.
  if (result == -EAGAIN && !direct) result = onPool(deadline, once);
  // A write past RLIMIT_FSIZE signals the thread that makes it, and fails before it waits.
  if (result == -EFBIG && !direct) result = callDirectly();
  once.run(result);
  return result;
}

long FileCall::onPool(Deadline deadline, Epilogue& epilogue) const noexcept try {
  long result = -ETIMEDOUT;
  CallJob job([&] {
    result = operation_ == Operation::write ? withoutWriteSignals([this] { return callDirectly(); })
                                            : callDirectly();
    if (isFinal(result)) epilogue.run(result);
  });
  const WaitOutcome outcome = BlockingPools::instance().files.runOrWithdraw(job, deadline);
  return outcome == WaitOutcome::cancelled ? -ECANCELED : result;
} catch (const std::exception&) {
  return callDirectly();  // No thread could be started.
}

}  // namespace weft::detail
