#include "hibernation.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>

#include "fiber.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/base/fatal.hpp"
#include "sched/src/base/valgrind.hpp"

namespace weft::detail {
namespace {

std::span<std::uintptr_t> liveWords(const Stack& stack) noexcept {
  auto* first = static_cast<std::byte*>(stack.context.stackPointer);
  return {reinterpret_cast<std::uintptr_t*>(first), reinterpret_cast<std::uintptr_t*>(stack.top())};
}

// The address to which the function of a `makecontext` returns.
std::uintptr_t endOfContexts() noexcept {
  std::array<std::uintptr_t, 32> stack{};
  ucontext_t context{};
  context.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = sizeof stack};
  makecontext(&context, std::abort, 0);
#if defined(__x86_64__)
  return *std::bit_cast<const std::uintptr_t*>(context.uc_mcontext.gregs[REG_RSP]);
#else
  return context.uc_mcontext.regs[30];
#endif
}

void trim(Stack& stack) noexcept {
  const std::size_t live = liveWords(stack).size_bytes();
  const std::size_t unused = (stack.usable - live) / pageSize() * pageSize();
  if (unused != 0) systemCall(SYS_madvise, stack.bottom, unused, MADV_DONTNEED);
}

void makeAccessible(Stack& stack) noexcept {
  stack.thread.bringBack(stack.withContext());
  const std::span<std::uintptr_t> live = liveWords(stack);
  std::exchange(stack.hibernated, {}).unpack(live.data(), live.size());
}

}  // namespace

Hibernation::Hibernation() noexcept : endOfContexts_(endOfContexts()) {}

// Returns false if the fiber parked inside a user's coroutine. Memory below the saved stack pointer
// may then be live, and must not be released.
bool Hibernation::restsOnItsOwn(const Stack& stack) const noexcept {
  const void* pointer = stack.context.stackPointer;
  return pointer >= stack.bottom && pointer < stack.top() &&
         std::ranges::none_of(liveWords(stack), [this](const std::uintptr_t& word) {
           return peek(word) == endOfContexts_;
         });
}

// Under the stack's lock.
bool Hibernation::freeze(Stack& stack) noexcept {
  const std::span<std::uintptr_t> live = liveWords(stack);
  if (stack.guard.load() != Stack::Guard::permanent) return false;
  if (!(stack.hibernated = PackedWords::pack(live))) return false;
  if (!everTried()) everTried_.store(true);
  if (!stack.thread.putAway()) {
    stack.hibernated = {};
    return false;
  }
  const std::span<std::byte> all = stack.withContext();
  const long result = systemCall(SYS_madvise, all.data(), all.size(), madviseGuardInstall);
  if (result != 0) {
    // Locked memory is refused whole. Other failures may have taken some pages.
    if (result == -EINVAL) {
      stack.thread.keep();
      stack.hibernated = {};
    } else {
      makeAccessible(stack);
    }
    return false;
  }
  stack.thread.makeWritable();
  stack.guard.store(Stack::Guard::everywhere);
  hibernating_.fetch_add(1);
  return true;
}

[[gnu::noinline]] void Hibernation::freezeNow(Fiber& fiber) noexcept {
  Stack& stack = *fiber.stack();
  const std::lock_guard held(stack.hibernationLock);
  const valgrind::ReportsOff readsWholeStack;
  if (!restsOnItsOwn(stack) || !freeze(stack)) return;
  fiber.setTrimmed(true);
  trims_.fetch_add(1);
}

void Hibernation::trimOrHibernate(Stack& stack, Fiber& owner, std::uint64_t suspendSeq) noexcept {
  std::unique_lock held(stack.hibernationLock);
  const std::optional<Parker::Rest> rest = owner.blockResume();
  if (!rest) return;
  // Only now is it certain that the owner is at rest, and on this stack.
  raceWindow();
  if (stack.suspendSeq() == suspendSeq && stack.awaitsTrim) {
    const valgrind::ReportsOff readsWholeStack;
    if (restsOnItsOwn(stack) && (rest != Parker::Rest::mayHibernate || !freeze(stack))) trim(stack);
    owner.setTrimmed(true);
    trims_.fetch_add(1);
  }
  held.unlock();
  owner.allowResume();
}

[[gnu::noinline]] void Hibernation::thaw(Stack& stack) noexcept {
  const std::lock_guard held(stack.hibernationLock);
  if (!stack.hibernated) return;
  makeAccessible(stack);
  stack.guard.store(Stack::Guard::permanent);
  hibernating_.fetch_sub(1);
}

}  // namespace weft::detail
