#include "thread_sample.hpp"

#include <cstring>

#include "copy_if_mapped.hpp"
#include "runtime/src/task/task.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/glibc/locks.hpp"
#include "sched/src/glibc/thread_image.hpp"
#include "sched/src/scheduler/core_shared.hpp"

namespace weft::detail {
namespace {

// A thread that runs during this many looks counts as running.
constexpr int maxLooks = 3;

void copySuspended(const Stack& stack, StackImage& image) {
  static const std::size_t offset = SavedRegisters::offset();
  image.suspended = true;
  // The stack stays as it is only under the lock, and its depth may change while that is released.
  UniqueLock held(stack.hibernationLock);
  for (;;) {
    image.sp = reinterpret_cast<std::uintptr_t>(peek(stack.context.stackPointer));
    const std::size_t count =
        stack.hibernated
            ? (reinterpret_cast<std::uintptr_t>(stack.top()) - image.sp) / sizeof image.sp
            : image.wordsOf(stack, 0);
    if (count <= image.words.capacity()) {
      image.words.resize(count);
      break;
    }
    held.unlock();
    image.words.reserve(count);
    held.lock();
  }
  if (stack.hibernated) {
    image.start = image.sp;
    stack.hibernated.unpack(image.words.data(), image.words.size());
  } else {
    image.copyFrom(stack, 0);
  }
  held.unlock();
  SavedRegisters saved{};
  if (image.words.size() * sizeof image.sp <= offset + sizeof saved) return image.words.clear();
  std::memcpy(&saved, &image.words[offset / sizeof image.sp], sizeof saved);
  image.framePointer = saved.framePointer;
  image.pc = saved.returnAddress;
  image.sp += offset + sizeof saved;
}

// The waiter may have gone on and freed the mutex by now.
template <class Word>
Word readIfMapped(const void* object, std::ptrdiff_t offset = 0) noexcept {
  Word word = 0;
  copyIfMapped(reinterpret_cast<std::uintptr_t>(object) + offset,
               std::as_writable_bytes(std::span(&word, 1)));
  return word;
}

std::chrono::milliseconds timeSince(RealTime::duration then) noexcept {
  const auto length = RealClock::now().time_since_epoch() - then;
  return std::chrono::floor<std::chrono::milliseconds>(length);
}

void readRest(const Fiber& fiber, ThreadSample& seen) noexcept {
  seen.activity = fiber.waiting() ? Activity::waiting : Activity::runnable;
  seen.info.since =
      timeSince(std::chrono::milliseconds(seen.suspendSeq >> Stack::suspendTimeShift));
  seen.info.preempted = fiber.flags().peekHas(SwitchFlags::preempted);
  if (seen.activity != Activity::waiting) return;
  seen.reason = fiber.waitReason();
  seen.endless = !fiber.waitHasDeadline();
  seen.info.object = reinterpret_cast<std::uintptr_t>(fiber.awaited());
  seen.holder = holderOf(seen.reason, fiber.awaited());
}

pid_t threadIdOf(const Stack& stack) noexcept {
  const LockGuard staysAsItIs(stack.hibernationLock);
  const glibc::Offset offset = glibc::ThreadImage::instance().layout().threadId;
  return stack.hibernated ? 0 : peek(stack.context.threadPointer.at<pid_t>(offset));
}

}  // namespace

Holder holderOf(WaitReason reason, const void* awaited) noexcept {
  switch (reason) {
    case WaitReason::mutex:
      return {.id = readIfMapped<std::uint64_t>(awaited)};
    case WaitReason::standardMutex:
      return {.threadId = readIfMapped<pid_t>(awaited, glibc::ownerInMutex)};
    case WaitReason::standardSharedMutex:
      return {.threadId = readIfMapped<pid_t>(awaited, glibc::writerInRwlock)};
    case WaitReason::osThread: {
      const auto* ownId = &glibc::ThreadPointer::current().at<pid_t>(
          glibc::ThreadImage::instance().layout().threadId);
      return {.threadId = readIfMapped<pid_t>(
                  awaited, static_cast<std::ptrdiff_t>(reinterpret_cast<pthread_t>(ownId) -
                                                       pthread_self()))};
    }
    default:
      return {};
  }
}

void applyNote(const NotedWait& note, ThreadSample& thread) noexcept {
  thread.note = note;
  thread.reason = note.reason;
  thread.endless = note.endless;
  thread.holder = holderOf(note.reason, note.awaited);
  thread.info.object = reinterpret_cast<std::uintptr_t>(note.awaited);
  if (thread.stack) return;
  thread.info.since = timeSince(note.since.time_since_epoch());
  thread.activity = Activity::waiting;
}

ThreadSample identify(Fiber& fiber, const ReclaimGuard& /*reclaimGuard*/) {
  fiber.acquireAsQueued();
  const auto& task = static_cast<const Task&>(fiber);
  ThreadSample seen{.info = {.id = task.id(),
                             .name = task.name(),
                             .executor = std::string(task.executorName()),
                             .carrier = {},
                             .pastQuota = task.isRunaway()},
                    .joinAddress = task.joinAddress(),
                    .scopeAddress = task.scopeAddress()};
  if (const CoreShared* carrier = fiber.peekCore()) seen.info.carrier = carrier->index();
  return seen;
}

std::optional<ThreadSample> sampleThread(const Stack& stack, const ReclaimGuard& reclaimGuard,
                                         StackImage* image) {
  Fiber* fiber = stack.owner.load();
  if (!fiber) return std::nullopt;
  ThreadSample running = identify(*fiber, reclaimGuard);
  running.stack = &stack;
  running.threadId = threadIdOf(stack);
  running.activity = Activity::running;

  for (int look = 0; look < maxLooks; ++look) {
    const std::uint64_t suspendSeq = stack.suspendSeq();
    if (suspendSeq == 0) break;
    ThreadSample seen = running;
    seen.suspendSeq = suspendSeq;
    raceWindow();
    readRest(*fiber, seen);
    if (image) copySuspended(stack, *image);
    std::atomic_thread_fence(std::memory_order_acquire);  // Pairs with `ContextSwitcher::jump`.
    if (stack.suspendSeq() != suspendSeq) continue;
    if (stack.owner.load() != fiber) return std::nullopt;
    return seen;
  }
  if (image) image->words.clear();
  if (const CoreShared* carrier = fiber->peekCore(); carrier && carrier->peekRunning() == fiber) {
    running.info.since = std::chrono::floor<std::chrono::milliseconds>(carrier->heldFor());
  }
  return running;
}

}  // namespace weft::detail
