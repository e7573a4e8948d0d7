#include "sighting.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>

#include "runtime/src/task.hpp"
#include "sched/src/carrier.hpp"

namespace weft::detail {
namespace {

// A thread that runs during this many looks counts as running.
constexpr int mostLooks = 3;

// Boost.Context saves the frame pointer just below the address at which a context resumes.
#if defined(__x86_64__)
constexpr std::size_t savedWordsFromResumption = 1;
#else
constexpr std::size_t savedWordsFromResumption = 3;
#endif

void copySuspended(const Stack& stack, StackImage& image) {
  image.pc = reinterpret_cast<std::uintptr_t>(weftJumpReturn);
  image.sp = reinterpret_cast<std::uintptr_t>(peek(stack.context.stackPointer));
  image.linkRegister = 0;
  image.copyFrom(stack, 0);
  auto& words = image.words;
  const auto at =
      static_cast<std::size_t>(std::find(words.begin(), words.end(), image.pc) - words.begin());
  const std::size_t saved = at + savedWordsFromResumption;
  if (at == 0 || saved >= words.size()) return words.clear();
  image.framePointer = words[at - 1];
  image.sp += saved * sizeof image.sp;
}

// Through the kernel, since the waiter may have gone on and freed the mutex by now.
const void* holderOf(const void* mutexWord) noexcept {
  std::uintptr_t word = 0;
  const iovec into{&word, sizeof word};
  const iovec from{const_cast<void*>(mutexWord), sizeof word};
  systemCall(SYS_process_vm_readv, getpid(), &into, 1, &from, 1, 0);
  return std::bit_cast<const void*>(word & ~std::uintptr_t{3});
}

std::chrono::milliseconds timeSince(RealTime::duration then) noexcept {
  const auto length = RealClock::now().time_since_epoch() - then;
  return std::chrono::floor<std::chrono::milliseconds>(length);
}

void readRest(const Fiber& fiber, Sighting& seen) noexcept {
  seen.activity = fiber.waiting() ? Activity::waiting : Activity::runnable;
  seen.info.since = timeSince(std::chrono::milliseconds(seen.stamp >> Stack::stampShift));
  if (seen.activity != Activity::waiting) return;
  seen.reason = fiber.waitReason();
  seen.endless = !fiber.waitHasDeadline();
  seen.info.object = reinterpret_cast<std::uintptr_t>(fiber.awaited());
  if (seen.reason == WaitReason::mutex) seen.holder = holderOf(fiber.awaited());
}

}  // namespace

Sighting identify(Fiber& fiber, const Reprieve& /*reprieve*/) {
  fiber.acquireAsQueued();
  const auto& task = static_cast<const Task&>(fiber);
  Sighting seen{.info = {.id = task.id(),
                         .name = task.name(),
                         .executor = std::string(task.executorName()),
                         .carrier = {}},
                .fiber = &fiber,
                .joinAddress = task.joinAddress(),
                .scopeAddress = task.scopeAddress()};
  if (const Carrier* carrier = fiber.peekCarrier()) seen.info.carrier = carrier->index();
  return seen;
}

std::optional<Sighting> sight(const Stack& stack, const Reprieve& reprieve, StackImage* image) {
  Fiber* fiber = stack.owner.load();
  if (!fiber) return std::nullopt;
  Sighting running = identify(*fiber, reprieve);
  running.stack = &stack;
  running.activity = Activity::running;

  for (int look = 0; look < mostLooks; ++look) {
    const std::uint64_t stamp = stack.stamp.load();
    if (stamp == 0) break;
    Sighting seen = running;
    seen.stamp = stamp;
    readRest(*fiber, seen);
    if (image) copySuspended(stack, *image);
    std::atomic_thread_fence(std::memory_order_acquire);  // Pairs with `Carrier::switchTo`.
    if (stack.stamp.load() != stamp) continue;
    if (stack.owner.load() != fiber) return std::nullopt;
    return seen;
  }
  if (image) image->words.clear();
  if (const Carrier* carrier = fiber->peekCarrier(); carrier && carrier->runningFiber == fiber) {
    running.info.since = std::chrono::floor<std::chrono::milliseconds>(carrier->heldFor());
  }
  return running;
}

}  // namespace weft::detail
