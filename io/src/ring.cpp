#include "ring.hpp"

#include <memory>

#include "descriptor.hpp"

namespace weft::detail {
namespace {

// A sandbox may accept a ring that can do little.
bool hasOurOperations(io_uring& ring) noexcept {
  const std::unique_ptr<io_uring_probe, void (*)(io_uring_probe*)> probe(
      io_uring_get_probe_ring(&ring), io_uring_free_probe);
  return probe && io_uring_opcode_supported(probe.get(), IORING_OP_SEND) &&
         io_uring_opcode_supported(probe.get(), IORING_OP_RECV) &&
         io_uring_opcode_supported(probe.get(), IORING_OP_POLL_ADD);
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

}  // namespace weft::detail
