#include "turn_log.hpp"

namespace weft::detail {
namespace {

constexpr std::uint64_t fewestSamplesPerTick = 16;
constexpr std::uint64_t timeMask = (std::uint64_t{1} << 59) - 1;

}  // namespace

void TurnLog::noteQueuedAt(Fiber& fiber, RealTime time, unsigned weightShift) noexcept {
  fiber.timing_.queuedAt = static_cast<std::uint64_t>(time.time_since_epoch().count()) & timeMask;
  fiber.timing_.weightShift = weightShift & 15U;
}

void TurnLog::adaptTo(std::uint64_t switchesPerTick) noexcept {
  const auto shift = std::bit_width(switchesPerTick / (2 * fewestSamplesPerTick));
  nextWeightShift_.store(static_cast<std::uint8_t>(shift < 12 ? shift : 12),
                         std::memory_order_relaxed);
}

// The gaps vary around their mean, or two fibers that take turns would have only one sampled.
void TurnLog::sample(Fiber& fiber) noexcept {
  const RealTime now = RealClock::now();
  noteQueuedAt(fiber, now, weightShift_);
  weightShift_ = nextWeightShift_.load(std::memory_order_relaxed);
  const std::uint32_t mean = 1U << weightShift_;
  untilSample_ = 1 + static_cast<std::uint32_t>(now.time_since_epoch().count()) % (2 * mean - 1);
}

void TurnLog::begin(Fiber& fiber) noexcept {
  began_ = RealClock::now();
  Fiber::Timing& timing = fiber.timing_;
  if (timing.queuedAt != 0) {
    const auto now = static_cast<std::uint64_t>(began_.time_since_epoch().count());
    delays_.add(std::chrono::nanoseconds((now - timing.queuedAt) & timeMask),
                std::uint64_t{1} << timing.weightShift);
    timing.queuedAt = timing.weightShift = 0;
  }
  timed_ = timing.timesTurns;
  if (!tracing_.load()) return;

  const std::lock_guard held(lock_);
  if (trace_.empty()) return;
  timed_ = true;
  TracedTurn& turn = trace_[traced_++ % trace_.size()] = {.fiber = fiber.id(), .begin = began_};
  turn.nameSize = static_cast<std::uint8_t>(fiber.name().copy(turn.name.data(), turn.name.size()));
}

void TurnLog::end(Fiber& fiber, Departure departure) noexcept {
  timed_ = false;
  const RealTime now = RealClock::now();
  if (fiber.timing_.timesTurns) fiber.countTurn(now - began_);
  if (!tracing_.load()) return;

  const std::lock_guard held(lock_);
  if (traced_ == 0) return;  // The turn began before this trace did.
  TracedTurn& turn = trace_[(traced_ - 1) % trace_.size()];
  turn.end = now;
  turn.departure = departure;
  turn.reason = fiber.waitReason();
}

void TurnLog::startTrace(std::vector<TracedTurn> room) noexcept {
  const std::lock_guard held(lock_);
  trace_.swap(room);
  tracing_.store(true);
}

std::vector<TracedTurn> TurnLog::stopTrace() noexcept {
  std::unique_lock held(lock_);
  tracing_.store(false);
  std::vector<TracedTurn> turns = std::exchange(trace_, {});
  const std::size_t count = std::exchange(traced_, 0);
  held.unlock();
  if (count <= turns.size()) {
    turns.resize(count);
  } else {
    std::rotate(turns.begin(), turns.begin() + std::ptrdiff_t(count % turns.size()), turns.end());
  }
  return turns;
}

}  // namespace weft::detail
