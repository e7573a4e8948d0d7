#include "stack_guards.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <utility>

#include "sched/src/base/valgrind.hpp"

namespace weft::detail {
namespace {

constexpr int ownProcess = -10000;  // PIDFD_SELF

long adviseAll(std::span<const iovec> ranges, int advice) noexcept {
  return systemCall(SYS_process_madvise, ownProcess, ranges.data(), ranges.size(), advice, 0);
}

// A seccomp filter may answer a call that it does not know by ending the process.
bool batchesWork() noexcept {
  return systemCall(SYS_prctl, PR_GET_SECCOMP) == 0 && adviseAll({}, madviseGuardInstall) == 0;
}

long installMarkers(void* guard) noexcept {
  return systemCall(SYS_madvise, guard, Stack::guardSize, madviseGuardInstall);
}

// An emulator may accept advice and ignore it, so have the kernel read a guard and see it fault.
// Valgrind does not know of markers, and would itself fault on them.
bool markersWork() noexcept {
  if (valgrind::running()) return false;
  void* probe =
      mmap(nullptr, Stack::guardSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return false;
  const bool work =
      installMarkers(probe) == 0 && systemCall(SYS_faccessat, AT_FDCWD, probe, 0) == -EFAULT;
  munmap(probe, Stack::guardSize);
  return work;
}

// Two mappings a guard, and half of the limit is left to the program.
std::size_t guardBudget() {
  std::size_t maxMappings = 65530;  // The kernel's default.
  std::ifstream("/proc/sys/vm/max_map_count") >> maxMappings;
  constexpr std::size_t maxValgrindMappings = 30000;  // Its own table, beyond which it gives up.
  if (valgrind::running()) maxMappings = std::min(maxMappings, maxValgrindMappings);
  return std::clamp<std::size_t>(maxMappings / 4, 1, std::size_t{1} << 18);
}

bool protect(const Stack& stack, int access) noexcept {
  return systemCall(SYS_mprotect, stack.guardBottom(), Stack::guardSize, access) == 0;
}

}  // namespace

StackGuards::StackGuards()
    : markers_(markersWork()), batches_(markers_ && batchesWork()), budget_(guardBudget()) {
  guarded_.reserve(budget_);
}

bool StackGuards::install(Stack& stack) noexcept {
  if (markers_.load()) {
    const long result = installMarkers(stack.guardBottom());
    if (result == -ENOMEM) return false;
    if (result == 0) {
      stack.guard.store(Stack::Guard::permanent);
      return true;
    }
    markers_.store(false);  // Locked memory takes no markers.
  }
  stack.guard.store(Stack::Guard::absent);
  return true;
}

void StackGuards::prepare(std::span<Stack* const> stacks) const noexcept {
  WEFT_ASSERT(stacks.size() <= maxBatch);
  std::array<iovec, maxBatch> buffer{};
  const auto ranges = std::span(buffer).first(stacks.size());
  for (std::size_t i = 0; i < stacks.size(); ++i)
    ranges[i] = {stacks[i]->guardBottom(), Stack::guardSize};
  if (!std::cmp_equal(adviseAll(ranges, madviseGuardInstall), stacks.size() * Stack::guardSize))
    return;
  // Their pages are left to faults. Filling those here would hold the lock of the whole address
  // space for so long that a thread in `malloc` looked blocked, and got a spare carrier.
  for (Stack* stack : stacks) stack->guard.store(Stack::Guard::permanent);
}

bool StackGuards::enterSlow(Stack& stack) noexcept {
  const LockGuard held(lock_);
  if (tryEnter(stack)) return true;
  if (guarded_.size() == budget_ && !evictOne()) return false;
  while (!protect(stack, PROT_NONE)) {
    if (!evictOne()) return false;
  }
  stack.guardIndex = static_cast<std::uint32_t>(guarded_.size());
  guarded_.push_back(&stack);
  stack.guard.store(Stack::Guard::inUse);
  return true;
}

void StackGuards::forget(Stack& stack) noexcept {
  if (stack.guard.load() == Stack::Guard::permanent) return;
  const LockGuard held(lock_);
  if (stack.guard.exchange(Stack::Guard::unset) == Stack::Guard::resting) unlist(stack);
}

bool StackGuards::evictOne() noexcept {
  for (std::size_t tried = 0; tried < guarded_.size(); ++tried) {
    hand_ = (hand_ + 1) % guarded_.size();
    Stack& victim = *guarded_[hand_];
    auto expected = Stack::Guard::resting;
    if (!victim.guard.compare_exchange_strong(expected, Stack::Guard::absent)) continue;
    if (protect(victim, PROT_READ | PROT_WRITE)) {
      unlist(victim);
      return true;
    }
    victim.guard.store(Stack::Guard::resting);
  }
  return false;
}

void StackGuards::unlist(Stack& stack) noexcept {
  Stack* last = guarded_.back();
  guarded_[stack.guardIndex] = last;
  last->guardIndex = stack.guardIndex;
  guarded_.pop_back();
}

}  // namespace weft::detail
