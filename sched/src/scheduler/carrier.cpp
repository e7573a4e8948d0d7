#include "carrier.hpp"

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "sched/src/base/fatal.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/process/proc.hpp"

namespace weft::detail {

// Uninitialised, so that the pages which no signal needs take no memory.
Carrier::Carrier() : signalStack_(std::make_unique_for_overwrite<SignalStack>()) {}

void Carrier::attach() noexcept {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) fatal("out of memory at start-up");
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  systemStack_ = {static_cast<std::byte*>(bottom), size};

  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  cpuClock_.store(clock);
  osThread_.store(osThreadId());

  // The handlers for overflow and preemption need a stack of their own. A sanitizer may have
  // provided one.
  stack_t alternate{};
  sigaltstack(nullptr, &alternate);
  if (alternate.ss_flags & SS_DISABLE) {
    alternate = {.ss_sp = signalStack_->data(), .ss_flags = 0, .ss_size = signalStack_->size()};
    sigaltstack(&alternate, nullptr);
  }
  preemptionTimer_.create();
}

void Carrier::detach() noexcept {
  preemptionTimer_.destroy();
  stack_t alternate{};
  sigaltstack(nullptr, &alternate);
  alternate.ss_flags = SS_DISABLE;
  if (alternate.ss_sp == signalStack_->data()) sigaltstack(&alternate, nullptr);
  osThread_.store(0);
}

std::chrono::nanoseconds Carrier::cpuTime() const noexcept {
  return osThread() != 0 ? cpuTimeOn(cpuClock()) : std::chrono::nanoseconds();
}

std::optional<bool> Carrier::wantsCpu() const noexcept {
  const std::optional<proc::ThreadStatus> status = proc::statusOf(osThread());
  return status ? std::optional(status->state == 'R') : std::nullopt;
}

}  // namespace weft::detail
