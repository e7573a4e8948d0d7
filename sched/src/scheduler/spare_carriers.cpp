#include "spare_carriers.hpp"

#include "core.hpp"
#include "sched/src/glibc/loader_lock.hpp"
#include "sched/src/process/lifecycle.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

constexpr std::chrono::seconds maxStandby{2};

enum State : std::uint32_t { absent, active, standby, leaving };

}  // namespace

// A spare has no I/O to poll, and sleeps on a futex.
class SpareIo final : public CarrierIo {
 public:
  void poll() noexcept override {}
  void setStuck(bool /*stuck*/) noexcept override {}

  void sleep(const std::atomic<bool>& asleep) noexcept override {
    const std::uint32_t before = interruptions_.load();
    if (asleep.load()) futexWait(interruptions_, before);
  }

  void interrupt() noexcept override {
    interruptions_.fetch_add(1);
    futexWake(&interruptions_);
  }

 private:
  std::atomic<std::uint32_t> interruptions_{0};
};

struct SpareCarriers::Spare {
  Spare(Scheduler& scheduler, std::size_t index) : core(scheduler, index, carrier, io) {}

  std::atomic<std::uint32_t> state{absent};
  SpareIo io;
  Carrier carrier;
  Core core;
};

SpareCarriers::SpareCarriers(Scheduler& scheduler, std::size_t capacity)
    : scheduler_(scheduler), capacity_(capacity), spares_(capacity + keptForExit) {}

SpareCarriers::~SpareCarriers() = default;

bool SpareCarriers::inService(const CoreShared& core) const noexcept {
  return !core.isSpare() ||
         spares_[core.index() - scheduler_.carrierCount()]->state.load() == State::active;
}

void SpareCarriers::adjust(std::size_t held, bool workWaits) noexcept {
  wanted_.store(held);
  exhausted_ = false;
  while (workWaits && active() < held && !scheduler_.stopping() && !exhausted_)
    exhausted_ = !activateOne();

  std::size_t inUse = scheduler_.carrierCount();
  for (std::size_t i = inUse; i < scheduler_.coresInUse(); ++i) {
    CoreShared& core = scheduler_.core(i);
    if (!inService(core)) continue;
    inUse = i + 1;
    if (anySurplus() && !core.hasPinnedFibers()) scheduler_.idle().notifyCarrier(i);
  }
  scheduler_.setCoresInUse(inUse);
}

// The lowest, so that the others' scans of the carriers stay short.
bool SpareCarriers::activateOne() noexcept try {
  if (!scheduler_.core(0).admitThieves()) return false;
  const std::size_t usable = lifecycle::exitingFiber() ? spares_.size() : capacity_;
  for (std::size_t i = 0; i < usable; ++i) {
    const std::size_t index = scheduler_.carrierCount() + i;
    if (!spares_[i]) {
      spares_[i] = std::make_unique<Spare>(scheduler_, index);
      scheduler_.addCore(spares_[i]->core);
    }
    Spare& spare = *spares_[i];
    std::uint32_t before = spare.state.load();
    if (before == State::active || before == leaving) continue;

    // Both before the spare can act on them.
    scheduler_.setCoresInUse(std::max(scheduler_.coresInUse(), index + 1));
    active_.fetch_add(1);
    tsanReleaseIfUninstrumented(&spare.state);
    raceWindow();
    if (!spare.state.compare_exchange_strong(before, State::active)) {
      active_.fetch_sub(1);
      continue;
    }
    if (before == standby) {
      futexWake(&spare.state);
    } else if (!startThread(spare)) {
      spare.state.store(absent);
      active_.fetch_sub(1);
      scheduler_.carrierStopped();
      return false;
    }
    return true;
  }
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

// The monitor must not wait while `dlopen` reads a file. It tries again at its next tick.
bool SpareCarriers::startThread(Spare& spare) noexcept try {
  const LoaderLock loader(LoaderLock::Of::threads);
  if (loader.busy()) return false;
  startDetachedOsThread("weft-spare", [this, &spare] { serve(spare); });
  return true;
} catch (const std::exception&) {
  return false;
}

bool SpareCarriers::tryRetire() noexcept {
  for (std::size_t count = active(); count > wanted_.load();) {
    if (active_.compare_exchange_weak(count, count - 1)) return true;
  }
  return false;
}

void SpareCarriers::serve(Spare& spare) noexcept {
  tsanAcquireIfUninstrumented(&spare.state);
  threadsStarted_.fetch_add(1);  // Before any fiber that could read it runs here.
  spare.core.attachThread();
  std::uint32_t expected = standby;
  do {
    spare.core.run();
    raceWindow();
    spare.state.store(standby);
    scheduler_.carrierStopped();
    scheduler_.notifyPolicy();
    const RealTime limit = RealClock::now() + maxStandby;
    while (spare.state.load() == standby && RealClock::now() < limit)
      futexWait(spare.state, standby, limit);
    expected = standby;
  } while (!spare.state.compare_exchange_strong(expected, leaving));
  spare.core.detachThread();
  tsanReleaseIfUninstrumented(&spare.state);
  spare.state.store(absent);
}

}  // namespace weft::detail
