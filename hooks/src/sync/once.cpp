// libc's pthread_once waits by an internal call, and so would hold the carrier. This one serves all
// threads, with libc's values in the control word.

#include <optional>
#include <weft/detail/hook_linkage.hpp>

#include "hooks/src/base/hook.hpp"
#include "parking_lot.hpp"

namespace weft::hooks {
namespace {

constexpr int running = 1;
constexpr int done = 2;

constinit Buckets<256> onceBuckets{};
constinit ParkingLot onceWaiters(onceBuckets, WaitReason::once);

// With the process's id, so that a forked child does not wait for a thread of its parent's.
int runningHere() noexcept { return static_cast<int>(systemCall(SYS_getpid)) << 2 | running; }

// If the routine throws or its thread is cancelled, the next caller runs it.
class Attempt {
 public:
  explicit Attempt(int* control) noexcept : control_(control) {}
  ~Attempt() {
    tsanRelease(control_);
    std::atomic_ref(*control_).store(succeeded ? done : 0);
    onceWaiters.wakeAll(control_);
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  bool succeeded = false;

 private:
  int* control_;
};

void awaitOtherAttempt(int* control, int busy, const void* caller) noexcept {
  const std::atomic_ref state(*control);
  if (activation.load() == Activation::loading) {
    while (state.load() == busy) systemCall(SYS_sched_yield);
    return;
  }

  std::optional<NoParking> holdsCarrier;
  if (!mayPark(caller)) holdsCarrier.emplace();
  Sleeper sleeper(control);
  if (onceWaiters.join(sleeper, [&] { return state.load() == busy; })) {
    onceWaiters.park(sleeper, {});
  }
}

int once(int* control, void (*routine)(), const void* caller) {
  const std::atomic_ref state(*control);
  for (int seen = 0; (seen = state.load()) != done;) {
    const int busy = runningHere();
    if (seen == busy) {
      awaitOtherAttempt(control, busy, caller);
    } else if (state.compare_exchange_strong(seen, busy)) {
      tsanAcquire(control);
      Attempt attempt(control);
      routine();
      attempt.succeeded = true;
    }
  }
  tsanAcquire(control);
  return 0;
}

// libstdc++'s own waits through `syscall`, which parks. Only TSan's has no version.
template <class Function>
Function* fromLibstdcxx(std::atomic<void*>& found, const char* name) noexcept {
  if (!found.load()) found.store(dlvsym(RTLD_DEFAULT, name, "CXXABI_1.3"));
  return reinterpret_cast<Function*>(found.load());
}

}  // namespace

WEFT_HOOK int pthread_once(pthread_once_t* control, void (*routine)()) {
  return activation.load() == Activation::off ? libc().pthread_once(control, routine)
                                              : once(control, routine, WEFT_CALLER);
}

int runOnce(int* control, void (*routine)()) { return once(control, routine, WEFT_CALLER); }

int acquireGuard(void* guard) {
  static constinit std::atomic<void*> found{nullptr};
  const int mustInitialise = fromLibstdcxx<int(void*)>(found, "__cxa_guard_acquire")(guard);
  tsanAcquire(guard);
  return mustInitialise;
}

void releaseGuard(void* guard) noexcept {
  static constinit std::atomic<void*> found{nullptr};
  tsanRelease(guard);
  fromLibstdcxx<void(void*)>(found, "__cxa_guard_release")(guard);
}

void abortGuard(void* guard) noexcept {
  static constinit std::atomic<void*> found{nullptr};
  tsanRelease(guard);
  fromLibstdcxx<void(void*)>(found, "__cxa_guard_abort")(guard);
}

}  // namespace weft::hooks
