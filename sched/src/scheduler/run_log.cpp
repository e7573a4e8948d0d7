#include "run_log.hpp"

#include <bit>

namespace weft::detail {
namespace {

constexpr std::chrono::milliseconds samplingWindow{1};
constexpr unsigned maxSamplesInWindow = 8;
constexpr int maxWeightShift = 14;
constexpr std::uint64_t timeMask = (std::uint64_t{1} << 60) - 1;

}  // namespace

void RunLog::noteQueuedAt(Fiber& fiber, RealTime time, unsigned weightShift) noexcept {
  fiber.acquireAsQueued();
  fiber.sample_.queuedAt = static_cast<std::uint64_t>(time.time_since_epoch().count()) & timeMask;
  fiber.sample_.weightShift = weightShift & 15U;
  fiber.flags().set(SwitchFlags::timesQueueing);
  fiber.releaseAsQueued();
}

// The gaps vary around their mean, or two fibers that alternate would have only one sampled.
[[gnu::noinline]] void RunLog::sample(Fiber& fiber) noexcept {
  const RealTime now = RealClock::now();
  noteQueuedAt(fiber, now, weightShift_);
  const auto windows = static_cast<std::uint64_t>((now - windowBegan_) / samplingWindow);
  if (windows != 0 || ++samplesInWindow_ == maxSamplesInWindow) {
    const bool few = samplesInWindow_ < maxSamplesInWindow / 4;
    int change = 0;
    if (windows == 0) {
      change = 1;
    } else if (few) {
      change = -static_cast<int>(std::bit_width(windows));
    }
    weightShift_ = static_cast<std::uint8_t>(std::clamp(weightShift_ + change, 0, maxWeightShift));
    windowBegan_ = now;
    samplesInWindow_ = 0;
  }
  const std::uint32_t mean = 1U << weightShift_;
  untilSample_ = 1 + static_cast<std::uint32_t>(now.time_since_epoch().count()) % (2 * mean - 1);
}

[[gnu::noinline]] void RunLog::begin(Fiber& fiber) noexcept {
  const RealTime began = RealClock::now();
  if (fiber.flags().has(SwitchFlags::timesQueueing)) {
    const auto now = static_cast<std::uint64_t>(began.time_since_epoch().count());
    delays_.add(std::chrono::nanoseconds((now - fiber.sample_.queuedAt) & timeMask),
                std::uint64_t{1} << fiber.sample_.weightShift);
    fiber.flags().clear(SwitchFlags::timesQueueing);
  }
  if (fiber.flags().has(SwitchFlags::timesRuns))
    uncountedSince_.store(began, std::memory_order_release);
  if (!tracing_.load()) return;

  const LockGuard held(lock_);
  if (!trace_.empty()) trace(fiber, began);
}

// A trace may begin with a run that is just about to be noted.
void RunLog::trace(const Fiber& fiber, RealTime began) noexcept {
  if (traced_ == 1 && trace_[0].end == RealTime::max()) traced_ = 0;
  TracedRun& run = trace_[traced_++ % trace_.size()];
  run = {.fiber = fiber.id(), .begin = began};
  run.nameSize = static_cast<std::uint8_t>(fiber.name().copy(run.name.data(), run.name.size()));
}

[[gnu::noinline]] void RunLog::end(Fiber& fiber, SuspendReason ending) noexcept {
  const RealTime now = RealClock::now();
  if (fiber.flags().has(SwitchFlags::timesRuns))
    fiber.countRunTime(now - std::min(now, uncountedSince_.exchange(RealTime::max())));
  raceWindow();
  if (!tracing_.load()) return;

  const LockGuard held(lock_);
  if (traced_ == 0) return;
  TracedRun& run = trace_[(traced_ - 1) % trace_.size()];
  if (run.fiber != fiber.id()) return;  // The trace began in the middle of the switch.
  run.end = std::max(now, run.begin);   // The trace may have begun since the clock was read.
  run.ending = ending;
  run.reason = fiber.waitReason();
}

// If the exchange succeeds, the run has lasted since before the fiber was read.
void RunLog::settle(const CarrierHead& carrier) noexcept {
  RealTime since = uncountedSince_.load();
  Fiber* fiber = static_cast<Fiber*>(carrier.runningFiber.load());
  const RealTime now = RealClock::now();
  if (!fiber || since >= now || !uncountedSince_.compare_exchange_strong(since, now)) return;
  fiber->acquireAsQueued();
  fiber->countRunTime(now - since);
}

void RunLog::startTrace(std::vector<TracedRun> buffer, const CarrierHead& carrier) noexcept {
  const LockGuard held(lock_);
  trace_.swap(buffer);
  tracing_.store(true);
  if (Fiber* fiber = static_cast<Fiber*>(carrier.runningFiber.load())) {
    fiber->acquireAsQueued();
    trace(*fiber, RealClock::now());
  }
}

std::vector<TracedRun> RunLog::stopTrace() noexcept {
  UniqueLock held(lock_);
  tracing_.store(false);
  std::vector<TracedRun> runs = std::exchange(trace_, {});
  const std::size_t count = std::exchange(traced_, 0);
  held.unlock();
  if (count <= runs.size()) {
    runs.resize(count);
  } else {
    std::rotate(runs.begin(), runs.begin() + std::ptrdiff_t(count % runs.size()), runs.end());
  }
  return runs;
}

}  // namespace weft::detail
