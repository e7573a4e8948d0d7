#include "whole_process.hpp"

#include <sys/rseq.h>

#include <algorithm>
#include <csignal>

#include "thread_pointer.hpp"

namespace weft::detail::glibc {
namespace {

struct KernelSigaction {
  void (*handler)(int, siginfo_t*, void*);
  unsigned long flags;
  void (*restorer)();
  std::uint64_t mask;
};

constinit decltype(KernelSigaction::handler) glibcHandler = nullptr;
constinit TimerHandler timerHandler = nullptr;

WEFT_UNSANITIZED void onSetId(int signal, siginfo_t* information, void* context) {
  if (information->si_code == SI_TIMER) {
    return timerHandler(*information, *static_cast<ucontext_t*>(context),
                        __builtin_return_address(0));
  }
  const auto interrupted = ThreadPointer::current();
  ThreadPointer(interrupted.address() + weftThread.toOsThread).install();
  glibcHandler(signal, information, context);
  interrupted.install();
}

}  // namespace

bool setIdHandlerIsWrapped() noexcept { return glibcHandler != nullptr; }

void wrapSetIdHandler(TimerHandler onTimer) noexcept {
  timerHandler = onTimer;
  KernelSigaction action{};
  systemCall(SYS_rt_sigaction, setIdSignal, nullptr, &action, sizeof action.mask);
  if (!(action.flags & SA_SIGINFO)) return;  // An emulator may keep the signal for itself.
  glibcHandler = action.handler;
  action.handler = onSetId;
  systemCall(SYS_rt_sigaction, setIdSignal, &action, nullptr, sizeof action.mask);
}

// The kernel would go on writing the carrier's rseq area, whose stack glibc now takes for unused.
void adoptContextAfterFork() noexcept {
  if (weftThread.toOsThread == 0) return;
  constexpr unsigned originalSize = 32;
  const Word area = ThreadPointer::current().address() + weftThread.toOsThread + __rseq_offset;
  if (__rseq_size != 0)
    systemCall(SYS_rseq, area, std::max(__rseq_size, originalSize), RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
  weftThread.toOsThread = 0;
}

}  // namespace weft::detail::glibc
