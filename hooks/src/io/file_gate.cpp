#include "file_gate.hpp"

#include "hooks/src/base/hook.hpp"
#include "hooks/src/sync/futex.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

using Gate = std::atomic<std::uint32_t>;

// A gate counts the calls in its low bits, and above them those who wait for the calls to end.
constexpr std::uint32_t oneCloser = 1U << 22;
constexpr std::uint32_t callsWait = 1U << 31;  // New ones, for the closers to be done.

constinit SparseTable<Gate> gates;
constinit std::atomic<int> highestUsed{-1};
constinit std::atomic<long> usingProcess{0};

// The thread has a `FileInUse`. Only the thread and its signal handlers use it.
WEFT_THREAD_LOCAL volatile bool inFileCall = false;

// After a fork those calls never end, and the child of a vfork has its own descriptors.
bool sharesFilesWithFibers() noexcept {
  return !lifecycle::inForkedChild() && systemCall(SYS_getpid) == usingProcess.load();
}

// A call may need any of Weft's threads to end: the unblocker for its result, or a carrier and the
// monitor if its fiber has been preempted. A profiler's handlers can hold them all at once.
bool mayWaitForFileCalls() noexcept {
  return !inFileCall && !mayHaveInterruptedRuntime() && !inHandlerOnRuntimeThread() &&
         sharesFilesWithFibers();
}

void shut(Gate& gate, const void* caller) noexcept {
  for (std::uint32_t state = gate.fetch_add(oneCloser) + oneCloser;
       state % oneCloser != 0 && mayWaitForFileCalls(); state = gate.load()) {
    awaitChangeOf(gate, state, mayPark(caller));
  }
}

void reopen(Gate& gate) noexcept {
  std::uint32_t state = gate.load();
  while (!gate.compare_exchange_weak(state, (state - oneCloser) & ~callsWait)) {
  }
  if (state & callsWait) wakeAllOn(gate);
}

}  // namespace

FileInUse::FileInUse(int descriptor) noexcept
    : gate_(descriptor < 0 ? nullptr : gates.make(descriptor)) {
  if (!gate_) return;
  inFileCall = true;
  for (int highest = highestUsed.load(); highest < descriptor;) {
    usingProcess.store(systemCall(SYS_getpid));
    if (highestUsed.compare_exchange_weak(highest, descriptor)) break;
  }
  for (std::uint32_t state = gate_->load();;) {
    if (state >= oneCloser) {
      if (!gate_->compare_exchange_weak(state, state | callsWait)) continue;
      awaitChangeOf(*gate_, state | callsWait, true);
      state = gate_->load();
    } else if (gate_->compare_exchange_weak(state, state + 1)) {
      return;
    }
  }
}

FileInUse::~FileInUse() {
  run(0);
  inFileCall = false;
}

void FileInUse::run(long /*result*/) noexcept {
  Gate* gate = std::exchange(gate_, nullptr);
  const std::uint32_t left = gate ? gate->fetch_sub(1) - 1 : 0;
  if (left != 0 && left % oneCloser == 0) wakeAllOn(*gate);
}

void awaitFileCalls(unsigned first, unsigned last, const void* caller) noexcept {
  const long end = std::min<long>(last, highestUsed.load());
  for (long number = first; number <= end; ++number) {
    Gate* gate = gates.find(static_cast<unsigned>(number));
    if (!gate || gate->load() % oneCloser == 0) continue;
    shut(*gate, caller);
    reopen(*gate);
  }
}

FileReplacement::FileReplacement(int descriptor, const void* caller) noexcept
    : gate_(descriptor < 0 || !runtimeStarted() ? nullptr : gates.make(descriptor)) {
  if (gate_) shut(*gate_, caller);
}

FileReplacement::~FileReplacement() {
  if (gate_) reopen(*gate_);
}

}  // namespace weft::hooks
