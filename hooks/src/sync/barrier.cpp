// libc's barrier has no try, and wakes by an internal call. So a barrier that is not shared between
// processes is counted here, for all threads, in the bytes that libc leaves unused.

#include "hooks/src/base/hook.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constinit Buckets<256> barrierBuckets{};
constinit ParkingLot barrierWaiters(barrierBuckets, WaitReason::barrier);

struct [[gnu::may_alias]] Barrier {
  std::array<unsigned, 5> libcFields;
  unsigned parties;  // Zero if the barrier is left to libc.
  // Under the lock of its bucket.
  unsigned arrived;
  unsigned round;
};

static_assert(sizeof(Barrier) == sizeof(pthread_barrier_t));

// The next round may gather before the last has been woken.
std::uint32_t maskOf(unsigned round) noexcept { return 1U << round % 32; }

}  // namespace

WEFT_HOOK int pthread_barrier_init(pthread_barrier_t* object,
                                   const pthread_barrierattr_t* attributes,
                                   unsigned parties) noexcept {
  if (const int refused = libc().pthread_barrier_init(object, attributes, parties)) return refused;
  int sharing = PTHREAD_PROCESS_PRIVATE;
  if (attributes) pthread_barrierattr_getpshared(attributes, &sharing);
  auto& barrier = *reinterpret_cast<Barrier*>(object);
  barrier.parties =
      sharing == PTHREAD_PROCESS_PRIVATE && activation.load() == Activation::on ? parties : 0;
  barrier.arrived = barrier.round = 0;
  return 0;
}

WEFT_HOOK int pthread_barrier_wait(pthread_barrier_t* object) noexcept {
  auto& barrier = *reinterpret_cast<Barrier*>(object);
  const bool parks = mayPark(WEFT_CALLER);
  if (activation.load() != Activation::on || barrier.parties == 0) {
    auto wait = [object] { return libc().pthread_barrier_wait(object); };
    return parks ? static_cast<int>(callThatMayWaitLong(wait)) : wait();
  }

  std::optional<NoParking> holdsCarrier;
  if (!parks) holdsCarrier.emplace();
  Sleeper sleeper(object);
  const bool waits = barrierWaiters.join(sleeper, [&] {
    sleeper.mask = maskOf(barrier.round);
    if (++barrier.arrived < barrier.parties) return true;
    barrier.arrived = 0;
    ++barrier.round;
    return false;
  });
  if (waits) {
    barrierWaiters.park(sleeper, {});
    return 0;
  }
  barrierWaiters.wake(object, INT32_MAX, sleeper.mask);
  return PTHREAD_BARRIER_SERIAL_THREAD;
}

}  // namespace weft::hooks
