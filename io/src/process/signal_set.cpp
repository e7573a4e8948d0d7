// A handler marks the signal in each set that wants it, and signals that set's eventfd. It may
// still be doing so when the set is destroyed, so slots and their eventfds are reused but never
// freed.
//
// If all of the program's threads block a signal, no handler runs. A signalfd finds it then.
//
// A fork leaves both descriptors shared with the parent, so a child replaces them before it uses
// them.

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <weft/signal_set.hpp>

#include "io/src/driver/before_start.hpp"
#include "io/src/driver/epoll_set.hpp"
#include "io/src/driver/foreign_descriptor.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {

using namespace detail;

struct detail::SignalSlot {
  using Mask = std::uint64_t;

  [[nodiscard]] long newSignalfd() const noexcept {
    const Mask signals = wanted.load();
    return systemCall(SYS_signalfd4, -1, &signals, sizeof signals, SFD_CLOEXEC | SFD_NONBLOCK);
  }

  std::atomic<Mask> wanted{0};   // Written under `registryLock`.
  std::atomic<Mask> pending{0};  // Set by handlers, cleared by waiters.
  WakeupEvent wakeup;
  Descriptor blocked{newSignalfd(), "a signalfd"};
  pid_t process = getpid();  // The one that made the descriptors. Guarded by `registryLock`.
  SignalSlot* older = nullptr;
};

namespace {

using Mask = SignalSlot::Mask;
constexpr int lastSignal = 64;

constinit AdaptiveLock registryLock;
constinit std::atomic<SignalSlot*> newestSlot{nullptr};  // Written under the lock.
constinit std::array<struct sigaction, lastSignal + 1> earlierActions
    WEFT_GUARDED_BY(registryLock){};

constexpr Mask bitOf(int signal) noexcept { return std::rotl(Mask{1}, signal - 1); }

void announce(int signal) noexcept {
  for (SignalSlot* slot = newestSlot.load(); slot; slot = slot->older) {
    if (!(slot->wanted.load() & bitOf(signal))) continue;
    slot->pending.fetch_or(bitOf(signal));
    slot->wakeup.signal();
  }
}

Mask wantedByAny() noexcept {
  Mask all = 0;
  for (SignalSlot* slot = newestSlot.load(); slot; slot = slot->older) all |= slot->wanted.load();
  return all;
}

// Installs the handler or the earlier action where that changes who wants a signal.
void setWanted(SignalSlot& slot, Mask signals) noexcept WEFT_REQUIRES(registryLock) {
  const Mask before = wantedByAny();
  slot.wanted.store(signals);
  if (slot.process == getpid())
    systemCall(SYS_signalfd4, slot.blocked.get(), &signals, sizeof signals, 0);
  struct sigaction handler {};
  handler.sa_handler = announce;
  handler.sa_flags = SA_RESTART;
  for (Mask changed = before ^ wantedByAny(); changed != 0; changed &= changed - 1) {
    const int signal = std::countr_zero(changed) + 1;
    if (before & bitOf(signal)) {
      sigaction(signal, &earlierActions[signal], nullptr);
    } else {
      sigaction(signal, &handler, &earlierActions[signal]);
    }
  }
}

std::error_code adoptAfterFork(SignalSlot& slot) noexcept {
  const LockGuard held(registryLock);
  if (slot.process == getpid()) return {};
  std::error_code error = slot.wakeup.renew();
  if (!error) error = slot.blocked.replaceWith(Descriptor(slot.newSignalfd()));
  if (!error) slot.process = getpid();
  return error;
}

long awaitSignal(const SignalSlot& slot, Deadline deadline) {
  if (mayWaitWithoutRuntime()) {
    std::array<pollfd, 2> both{
        {{slot.wakeup.descriptor(), POLLIN, 0}, {slot.blocked.get(), POLLIN, 0}}};
    return pollWithoutRuntime(both, deadline);
  }
  Scheduler::instance();
  std::array watches{DescriptorWatch(slot.wakeup.descriptor(), POLLIN),
                     DescriptorWatch(slot.blocked.get(), POLLIN)};
  return DescriptorWatch::awaitAny(watches, deadline);
}

bool canBeWaitedFor(int signal) noexcept {
  constexpr Mask never = bitOf(SIGKILL) | bitOf(SIGSTOP) | bitOf(SIGSEGV) | bitOf(SIGBUS) |
                         bitOf(SIGFPE) | bitOf(SIGILL);
  constexpr int lastClassic = 31;  // libc keeps the next few for itself.
  if (signal < 1 || signal > lastSignal || (signal > lastClassic && signal < SIGRTMIN))
    return false;
  return !(never & bitOf(signal));
}

// Zero if there is none.
int takePending(SignalSlot& slot) noexcept {
  for (signalfd_siginfo facts{};
       systemCall(SYS_read, slot.blocked.get(), &facts, sizeof facts) > 0;) {
    announce(static_cast<int>(facts.ssi_signo));
  }
  slot.wakeup.reset();
  Mask pending = slot.pending.load();
  while (!slot.pending.compare_exchange_weak(pending, pending & (pending - 1))) {
  }
  if (!std::has_single_bit(pending) && pending != 0) slot.wakeup.signal();  // For another waiter.
  return pending == 0 ? 0 : std::countr_zero(pending) + 1;
}

}  // namespace

SignalSet::SignalSet(std::initializer_list<int> signals) {
  Mask wanted = 0;
  for (const int signal : signals) {
    if (!canBeWaitedFor(signal)) {
      throw std::invalid_argument("weft: signal " + std::to_string(signal) +
                                  " cannot be waited for");
    }
    wanted |= bitOf(signal);
  }
  if (wanted == 0) throw std::invalid_argument("weft: a SignalSet needs at least one signal");

  UniqueLock held(registryLock);
  for (slot_ = newestSlot.load(); slot_ && slot_->wanted.load() != 0;) slot_ = slot_->older;
  if (!slot_) {
    held.unlock();
    slot_ = new SignalSlot;
    held.lock();
    slot_->older = newestSlot.load();
    newestSlot.store(slot_);
  }
  slot_->pending.store(0);
  setWanted(*slot_, wanted);
}

SignalSet::~SignalSet() {
  const LockGuard held(registryLock);
  setWanted(*slot_, 0);
}

int SignalSet::wait(Deadline deadline, std::error_code& error) {
  SignalSlot& slot = *slot_;
  Parker::enterWait();
  for (error = adoptAfterFork(slot); !error; error = errorOfWait(awaitSignal(slot, deadline))) {
    if (const int signal = takePending(slot)) return signal;
  }
  return 0;
}

int SignalSet::wait(Deadline deadline) {
  std::error_code error;
  const int signal = wait(deadline, error);
  if (error) fail(error, "wait for a signal");
  return signal;
}

}  // namespace weft
