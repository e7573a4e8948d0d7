#include "ring.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "io/src/base/descriptor.hpp"

namespace weft::detail {
namespace {

// A sandbox may accept a ring that can do little.
bool hasOurOperations(io_uring& ring) noexcept {
  const std::unique_ptr<io_uring_probe, void (*)(io_uring_probe*)> probe(
      io_uring_get_probe_ring(&ring), io_uring_free_probe);
  constexpr std::array needed{IORING_OP_POLL_ADD, IORING_OP_ASYNC_CANCEL, IORING_OP_ACCEPT,
                              IORING_OP_OPENAT,   IORING_OP_READV,        IORING_OP_WRITEV,
                              IORING_OP_FSYNC,    IORING_OP_STATX};
  return probe && std::all_of(needed.begin(), needed.end(), [&](int operation) {
           return io_uring_opcode_supported(probe.get(), operation);
         });
}

// A filter may allow the set-up and refuse the use.
int runNothing(io_uring& ring) noexcept {
  io_uring_prep_nop(io_uring_get_sqe(&ring));
  const int result = io_uring_submit_and_wait(&ring, 1);
  if (result > 0) io_uring_cq_advance(&ring, 1);
  return result;
}

}  // namespace

Ring::Ring(unsigned entries) {
  // SUBMIT_ALL (Linux 5.18): one bad request does not hold back the rest of a batch.
  if (const int result = io_uring_queue_init(entries, &ring_, IORING_SETUP_SUBMIT_ALL);
      result < 0) {
    throw std::system_error(errorOf(result), "io_uring_setup");
  }
  const int result = hasOurOperations(ring_) ? runNothing(ring_) : -EOPNOTSUPP;
  if (result < 0) {
    io_uring_queue_exit(&ring_);
    throw std::system_error(errorOf(result), "io_uring operations");
  }
}

void Ring::limitWorkers(unsigned maxWorkers) {
  std::array<unsigned, 2> boundedAndUnbounded{maxWorkers, maxWorkers};
  const int result = io_uring_register_iowq_max_workers(&ring_, boundedAndUnbounded.data());
  if (result < 0) throw std::system_error(errorOf(result), "io_uring workers");
}

}  // namespace weft::detail
