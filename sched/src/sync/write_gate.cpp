#include "write_gate.hpp"

#include "waiter.hpp"

namespace weft::detail::write_gate {
namespace {

constinit AdaptiveLock gateLock;
constinit WaitQueue writers WEFT_GUARDED_BY(gateLock);

}  // namespace

constinit std::atomic<bool> closed{false};
constinit std::atomic<int> slowWrites{0};

void awaitOpening() noexcept {
  for (Waiter waiter(Parker::current());;) {
    UniqueLock held(gateLock);
    if (!closed.load()) return;
    parkIn(writers, waiter, held, {.reason = WaitReason::file, .cancellable = Cancellable::no});
  }
}

void open() noexcept {
  Wakeups wakeups;
  const LockGuard held(gateLock);
  closed.store(false);
  wakeups.claimAll(writers);
}

}  // namespace weft::detail::write_gate
