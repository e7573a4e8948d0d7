#include "stack_overflow.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <csignal>

#include "sched/src/base/errno_guard.hpp"
#include "sched/src/base/fatal.hpp"
#include "scheduler.hpp"

namespace weft::detail {
namespace {

struct sigaction previous {};

bool overflowed(const Fiber* fiber, const siginfo_t& info) noexcept {
  if (!fiber || !fiber->stack() || info.si_code <= 0) return false;
  const auto* address = static_cast<const std::byte*>(info.si_addr);
  return address >= fiber->stack()->guardBottom() && address < fiber->stack()->bottom;
}

void report(const Fiber& fiber) noexcept {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), fiber.stack()->size >> 10).ptr;
  writeDiagnostic({"virtual thread \"",
                   fiber.name(),
                   "\" overflowed its stack of ",
                   {digits.data(), end},
                   " KiB; raise stackSize in ThreadOptions or RuntimeOptions, or WEFT_STACK_SIZE"});
}

// It may have woken since the fault, so this does not ask whether it still hibernates.
Stack* hibernatorAt(const siginfo_t& info) noexcept {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!scheduler || info.si_code <= 0 || !scheduler->hibernation().everTried()) return nullptr;
  return scheduler->stacks().stackAt(static_cast<const std::byte*>(info.si_addr));
}

// Whether the fault came from running the address as code, which no thaw would cure.
bool jumpedThere(const siginfo_t& info, const void* context) noexcept {
  const mcontext_t& registers = static_cast<const ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  return std::bit_cast<void*>(registers.gregs[REG_RIP]) == info.si_addr;
#else
  return std::bit_cast<void*>(registers.pc) == info.si_addr;
#endif
}

// The signal stays blocked until the handler returns, and then ends the process where it arose.
void dieOnReturn() noexcept {
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
}

void onFault(int signal, siginfo_t* info, void* context) {
  const ErrnoGuard keepErrno;
  // In the middle of a switch, the thread pointer is already the next fiber's.
  const CarrierHead* carrier = CarrierHead::current();
  const auto* fiber = static_cast<const Fiber*>(carrier ? carrier->runningFiber.load() : nullptr);
  if (overflowed(fiber, *info)) {
    report(*fiber);
    return dieOnReturn();
  }
  Stack* stack = hibernatorAt(*info);
  const Fiber* sleeper = stack ? stack->owner.load() : nullptr;
  if (stack && info->si_addr >= stack->top() && !jumpedThere(*info, context)) {
    Scheduler::ifStarted()->hibernation().thaw(*stack);
  } else if (sleeper && sleeper->hibernates()) {
    writeDiagnostic(
        {"another thread touched the stack of virtual thread \"", sleeper->name(),
         "\" while it hibernated; move what they share to the heap, or do not set hibernate"});
    dieOnReturn();
  } else if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    dieOnReturn();
  } else {
    if (static_cast<unsigned>(previous.sa_flags) & SA_RESETHAND) std::signal(SIGSEGV, SIG_DFL);
    if (previous.sa_flags & SA_SIGINFO) {
      previous.sa_sigaction(signal, info, context);
    } else {
      previous.sa_handler(signal);
    }
  }
}

}  // namespace

void installOverflowHandler() noexcept {
  sigaction(SIGSEGV, nullptr, &previous);
  struct sigaction action {};
  action.sa_sigaction = onFault;
  action.sa_mask = previous.sa_mask;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (previous.sa_flags & SA_NODEFER);
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace weft::detail
