#include "carrier.hpp"

#include <unistd.h>

#include <bit>
#include <system_error>

#include "sched/src/base/fatal.hpp"
#include "sched/src/base/opaque.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t signalStackSize = std::size_t{64} << 10;

// After a quick switch the baton's word is the fiber that left, with this if it did not park.
constexpr std::uintptr_t yielded = 1;

[[gnu::noinline]] std::exception_ptr noStackError(const Fiber& fiber, std::uint32_t size) noexcept
    try {
  return std::make_exception_ptr(
      std::system_error(std::make_error_code(std::errc::not_enough_memory),
                        "weft: no room for a guarded stack of " + std::to_string(size >> 10) +
                            " KiB for virtual thread \"" + fiber.name() + "\""));
} catch (const std::bad_alloc&) {
  return std::current_exception();
}

}  // namespace

// `CarrierHead::current` reads it.
extern "C" {
[[gnu::used]] WEFT_API WEFT_THREAD_LOCAL CarrierHead* weftCarrier = nullptr;
}

Carrier::Carrier(Scheduler& scheduler, std::size_t index, CarrierIo& io)
    : scheduler_(scheduler),
      io_(io),
      index_(index),
      quickToken_(static_cast<std::uint16_t>(index + 1)),
      alone_(scheduler.settings().carriers == 1),
      checksMigration_(scheduler.settings().migrate && !alone_),
      lastVictim_(index),
      stacks_(scheduler.stacks(), scheduler.settings().stackSize),
      signalStack_(signalStackSize) {
  if (switcher_.sanitized() || !(alone_ || checksMigration_)) forbidQuickSwitches();
}

WEFT_OPAQUE void Carrier::abandonThread() noexcept { weftCarrier = nullptr; }

void Carrier::run() noexcept {
  attachThread(__builtin_frame_address(0));
  weftCarrier = this;
  for (;;) {
    if (chosen_) offerWork();
    Fiber& fiber = chosen_ ? *std::exchange(chosen_, nullptr) : findWork();
    if (!(fiber.account_ ? admitSeated(fiber) : admit(fiber))) continue;
    switchTo(&fiber, ownContext_, SuspendReason::park);
    arriveSlowly(nullptr);
  }
}

void Carrier::fiberMain() noexcept {
  Carrier& first = *current();
  Fiber& fiber = *first.chosen_;
  first.arriveSlowly(&fiber);
  if (fiber.stackless_) [[unlikely]] {
    fiber.failToStart(noStackError(fiber, fiber.stackSize_));
  } else {
    fiber.run();
  }
  if (!current()) {
    writeDiagnostic({"a virtual thread ended in the child of a fork; call exec or _exit there"});
    _exit(EXIT_FAILURE);
  }
  fiber.carrier().suspend(SuspendReason::end);
  fatal("a virtual thread was resumed after its end");
}

void Carrier::setTime(RealTime now) noexcept {
  const auto time = std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch());
  pulse_.time.store(static_cast<std::uint64_t>(time.count()) << Stack::suspendTimeShift,
                    std::memory_order_relaxed);
}

bool Carrier::maintenanceDue() noexcept {
  return --switchesUntilPoll_ <= 0 || pulse_.maintenanceDue.load();
}

bool Carrier::simulating() const noexcept {
  return scheduler_.simulation().active() && index_ == TestClockDriver::carrier;
}

// A simulation leaves the flag set, so that `giveWay` can count the calls.
void Carrier::beginSlice(bool maySimulate) noexcept {
  sliceExpired.store(maySimulate && simulating(), std::memory_order_relaxed);
  pulse_.slices.add();
}

[[gnu::noinline]] void Carrier::giveWay() noexcept {
  if (const Account* account = running()->account_; account && account->overdrawnFor(*running())) {
    running()->cancel(CancelReason::cpuQuota);
  }
  if (!simulating() || scheduler_.stopping() || scheduler_.simulation().sliceUsedUp()) yield();
}

Fiber* Carrier::pickNext(bool maySimulate) noexcept {
  if (!sliceExpired.load(std::memory_order_relaxed)) {
    if (Fiber* fiber = queue_.popFront(alone_)) return fiber;
  }
  beginSlice(maySimulate);
  return queue_.popBack(alone_);
}

void Carrier::setOwnSignalMask(const sigset_t& mask) noexcept {
  hasFibersMask_ = !isProgramsSignalMask(mask);
  running()->quickOn_ = 0;
  setFibersSignalMask(hasFibersMask_ ? &mask : nullptr);
}

[[gnu::noinline]] void Carrier::suspendWithOwnMask(SuspendReason departure) noexcept {
  Fiber& self = *running();
  hasFibersMask_ = false;
  const sigset_t own = *programSignalMask();
  discardSigpipe();  // It was this fiber's, and would end the process once it is let in.
  setFibersSignalMask(nullptr);
  suspend(departure);
  setFibersSignalMask(&own);
  self.carrier_->hasFibersMask_ = true;
  self.quickOn_ = 0;
}

[[gnu::flatten, gnu::noinline]] void Carrier::suspend(SuspendReason departure) noexcept {
  if (hasFibersMask_) [[unlikely]]
    return suspendWithOwnMask(departure);
  // The next fiber would free one that has ended, perhaps inside an interceptor of TSan's, where
  // that overlooks atomics.
  const bool needsOwnStack = departure >= SuspendReason::errand || maintenanceDue() ||
                             running()->account_ ||
                             (departure == SuspendReason::end && switcher_.sanitized());
  leaveFor(needsOwnStack ? nullptr : pickNext(), departure);
}

[[gnu::flatten, gnu::noinline]] void Carrier::leaveFor(Fiber* next,
                                                       SuspendReason departure) noexcept {
  Fiber& self = *running();
  if (next && !admitQuickly(*next)) chosen_ = std::exchange(next, nullptr);
  departed_ = &self;
  departure_ = departure;
  arrive(self, switchTo(next, self.stack_->context, departure));
}

// Relaxed: whoever forbids quick switches does not mind one more.
bool Carrier::maySwitchQuickly(const Fiber& self) noexcept {
  return self.quickOn_ == quickToken_.load(std::memory_order_relaxed) && !maintenanceDue();
}

void Carrier::switchQuickly(Fiber& self, Fiber& next, SuspendReason departure) noexcept {
  if (next.quickOn_ != self.quickOn_) [[unlikely]]
    return leaveFor(&next, departure);
  pulse_.switches.add();
  const auto word =
      reinterpret_cast<std::uintptr_t>(&self) | (departure == SuspendReason::yield ? yielded : 0);
  arrive(self, switcher_.switchPlainly(self.stack_->context, next.stack_->context, {this, word}));
}

[[gnu::flatten, gnu::noinline]] void Carrier::park() noexcept {
  Fiber& self = runner();
  if (!maySwitchQuickly(self)) [[unlikely]]
    return suspend(SuspendReason::park);
  Fiber* next = pickNext(false);
  next ? switchQuickly(self, *next, SuspendReason::park) : leaveFor(nullptr, SuspendReason::park);
}

[[gnu::flatten, gnu::noinline]] void Carrier::yield() noexcept {
  Fiber& self = runner();
  Fiber* next = maySwitchQuickly(self) ? pickNext(false) : nullptr;
  next ? switchQuickly(self, *next, SuspendReason::yield) : yieldSlowly();
}

[[gnu::noinline]] void Carrier::yieldSlowly() noexcept {
  if (!running()->parks()) [[unlikely]]
    return;
  if (simulating()) [[unlikely]]
    scheduler_.delay().expireDue(Clock::now());
  if (!queue_.empty() || maintenanceDue() || running()->account_ ||
      scheduler_.shares().hasWorkFor(index_)) {
    suspend(SuspendReason::yield);
    return;
  }
  beginSlice();
  pulse_.switches.add();
}

void Carrier::runErrand(ErrandFunction errand, void* data) noexcept {
  Fiber* fiber = Fiber::current();
  if (!fiber) {
    errand(data);
    return;
  }
  Carrier& carrier = fiber->carrier();
  carrier.errand_ = errand;
  carrier.errandData_ = data;
  carrier.suspend(SuspendReason::errand);
}

// A null fiber stands for the carrier's own context.
SwitchResult Carrier::switchTo(Fiber* fiber, Context& from, SuspendReason departure) noexcept {
  using Leaving = ContextSwitcher::Leaving;
  pulse_.switches.add();
  if (fiber) chosen_ = fiber;
  return switcher_.switchTo(from, fiber ? fiber->stack_->context : ownContext_,
                            fiber ? fiber->stack_->bytes() : ownStack_,
                            departure == SuspendReason::end ? Leaving::forGood : Leaving::forNow,
                            {this, 0});
}

[[gnu::always_inline]] inline void Carrier::putToRest(Fiber& departed) noexcept {
  Stack& stack = *departed.stack_;
  if (checksMigration_) {
    threadLocals_.update();
    const auto depth = stack.top() - static_cast<std::byte*>(stack.context.stackPointer);
    if (depth > stack.staleBytes) [[unlikely]] {
      stack.staleBytes =
          static_cast<std::uint16_t>(std::min<std::ptrdiff_t>(depth, Stack::mostCleared));
    }
  }
  stack.markSuspended(pulse_.time.load(std::memory_order_relaxed), pulse_.switches.read());
}

[[gnu::always_inline]] inline void Carrier::arrive(Fiber& fiber, SwitchResult baton) noexcept {
  Carrier& here = *baton.carrier;
  if (baton.word == 0) [[unlikely]]
    return here.arriveSlowly(&fiber);
  here.runningFiber.store(&fiber, std::memory_order_release);
  Fiber& departed = *std::bit_cast<Fiber*>(baton.word & ~yielded);
  here.putToRest(departed);
  if (!(baton.word & yielded) && !departed.publishParked()) return;
  here.turns_.noteQueued(departed);
  here.queue_.pushBack(departed);
  here.notifyWorkAvailable();
}

[[gnu::flatten, gnu::noinline]] void Carrier::arriveSlowly(Fiber* fiber) noexcept {
  runningFiber.store(fiber, std::memory_order_release);
  Fiber* departed = std::exchange(departed_, nullptr);
  if (departed) turns_.noteEnd(*departed, departure_);
  if (fiber) {
    chosen_ = nullptr;
    turns_.noteBegin(*fiber);
  }
  if (!departed) return;

  Stack& stack = *departed->stack_;
  StackGuards::leave(stack);
  if (departed->account_ && departure_ != SuspendReason::errand) [[unlikely]]
    chargeAndRelease(departure_ == SuspendReason::yield);
  if (departure_ == SuspendReason::end) return bury(*departed);

  if (!stack.awaitsTrim) noteFirstRest(stack);
  putToRest(*departed);
  if (departure_ == SuspendReason::hibernate) [[unlikely]]
    scheduler_.hibernation().freezeNow(stack);
  const bool plain = stack.guard.load() == Stack::Guard::permanent && !departed->account_ &&
                     !departed->pinned() && departed->parks() && !departed->timing_.timesRuns;
  departed->quickOn_ = static_cast<std::uint16_t>(plain ? index_ + 1 : 0);
  departed->releaseAsQueued();
  if (departure_ == SuspendReason::errand) {
    errand_(errandData_);
    chosen_ = departed;
  } else if (departure_ == SuspendReason::yield || departed->publishParked()) {
    push(*departed, Placement::last);
  }
}

}  // namespace weft::detail
