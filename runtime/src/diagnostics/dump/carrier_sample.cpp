// The kernel tells where a blocked thread is. One that is on a CPU has to take a signal, and an
// ordinary signal might find it just entering a system call and fail that with EINTR. So the signal
// comes from a timer on the thread's CPU time, which Linux handles on the way back to user space.

#include "carrier_sample.hpp"

#include <ucontext.h>

#include <csignal>

#include "copy_if_mapped.hpp"
#include "sched/src/base/adaptive_lock.hpp"
#include "sched/src/fiber/fiber.hpp"
#include "sched/src/process/proc.hpp"
#include "sched/src/scheduler/carrier.hpp"
#include "system_call_name.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// Carriers do not block it, debuggers pass it on in silence, and hardly any program uses it.
constexpr int samplingSignal = SIGVTALRM;
constexpr auto maxKernelTick = 10ms;
constexpr auto maxWaitForCpu = 1s;
constexpr int maxSamplingTries = 5;

struct SampleRequest {
  enum State : std::uint32_t { idle, wanted, taking, taken };

  std::atomic<std::uint32_t> state{idle};  // The handler takes it from `wanted` to `taken`.
  std::uint64_t fiberId = 0;
  StackImage* image = nullptr;
};

constinit AdaptiveLock samplingLock;
constinit SampleRequest sampleRequest;

void readRegisters(const mcontext_t& registers, StackImage& image) noexcept {
#if defined(__x86_64__)
  image.pc = static_cast<std::uintptr_t>(registers.gregs[REG_RIP]);
  image.sp = static_cast<std::uintptr_t>(registers.gregs[REG_RSP]);
  image.framePointer = static_cast<std::uintptr_t>(registers.gregs[REG_RBP]);
  image.linkRegister = image.pc;  // DWARF's number for it is rip's, which the PLT's rules read.
#else
  image.pc = registers.pc;
  image.sp = registers.sp;
  image.framePointer = registers.regs[29];
  image.linkRegister = registers.regs[30];
#endif
}

void takeSample(int signal, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &sampleRequest) {
    std::signal(signal, SIG_DFL);  // It is somebody else's, and does what it would have done.
    std::raise(signal);
    return;
  }
  std::uint32_t expected = SampleRequest::wanted;
  if (!sampleRequest.state.compare_exchange_strong(expected, SampleRequest::taking)) return;
  tsanAcquireIfUninstrumented(&sampleRequest);
  if (const Fiber* fiber = Fiber::current(); fiber && fiber->id() == sampleRequest.fiberId) {
    readRegisters(static_cast<ucontext_t*>(context)->uc_mcontext, *sampleRequest.image);
    sampleRequest.image->copyFrom(*fiber->stack(), StackImage::redZone);
  }
  tsanReleaseIfUninstrumented(&sampleRequest);
  sampleRequest.state.store(SampleRequest::taken);
  futexWake(&sampleRequest.state);
}

// False if the program has a use of its own for the signal.
bool claimSamplingSignal() noexcept {
  struct sigaction action {};
  sigaction(samplingSignal, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return action.sa_sigaction == takeSample;
  action.sa_sigaction = takeSample;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  return sigaction(samplingSignal, &action, nullptr) == 0;
}

// The timer fires at a kernel tick that finds the carrier on a CPU. On a busy machine, which is
// when stalls are reported, the carrier may have to wait long for one.
void awaitSample(const Carrier& carrier) noexcept {
  const auto enough = carrier.cpuTime() + 2 * maxKernelTick;
  const RealTime limit = RealClock::now() + maxWaitForCpu;
  do {
    futexWait(sampleRequest.state, SampleRequest::wanted, RealClock::now() + 2 * maxKernelTick);
  } while (sampleRequest.state.load() == SampleRequest::wanted && carrier.cpuTime() < enough &&
           RealClock::now() < limit && carrier.wantsCpu().value_or(false));
}

// False if the carrier took no signal, and so may have blocked.
bool sampleOnCpu(const Carrier& carrier, std::uint64_t fiberId, StackImage& image) {
  image.words.reserve(StackImage::maxWords);
  const std::lock_guard held(samplingLock);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = samplingSignal;
  event.sigev_value.sival_ptr = &sampleRequest;
  event._sigev_un._tid = carrier.osThread();
  timer_t timer{};
  if (!claimSamplingSignal() || timer_create(carrier.cpuClock(), &event, &timer) != 0) return false;

  sampleRequest.fiberId = fiberId;
  sampleRequest.image = &image;
  tsanReleaseIfUninstrumented(&sampleRequest);
  auto& state = sampleRequest.state;
  state.store(SampleRequest::wanted);
  const itimerspec soon{.it_interval = {}, .it_value = {0, 1000}};
  timer_settime(timer, 0, &soon, nullptr);
  awaitSample(carrier);
  timer_delete(timer);

  std::uint32_t reached = SampleRequest::wanted;
  if (state.compare_exchange_strong(reached, SampleRequest::idle)) return false;
  while (state.load() == SampleRequest::taking) futexWait(state, SampleRequest::taking);
  tsanAcquireIfUninstrumented(&sampleRequest);
  return true;
}

bool sampleBlocked(const Carrier& carrier, const Stack& stack, CarrierSample& sample) {
  const std::optional<proc::BlockedAt> blocked = proc::blockedAt(carrier.osThread());
  if (!blocked) return false;
  CarrierSample seen{.systemCall = systemCallName(blocked->systemCall), .image = {}};
  seen.image.pc = blocked->pc;
  seen.image.sp = blocked->sp;
  seen.image.words.reserve(seen.image.wordsOf(stack, StackImage::redZone));
  if (const std::lock_guard staysAsItIs(stack.hibernationLock); !stack.hibernated)
    seen.image.copyFrom(stack, StackImage::redZone);
  if (proc::blockedAt(carrier.osThread()) != blocked) return false;
  if (!seen.image.words.empty()) sample = std::move(seen);
  return true;
}

}  // namespace

// The copy ends where the stack's mapping does, and is empty if the thread has gone.
CarrierSample sampleOrdinaryThread(pid_t thread) {
  const std::optional<proc::BlockedAt> blocked = proc::blockedAt(thread);
  if (!blocked) return {};
  CarrierSample sample{.systemCall = systemCallName(blocked->systemCall), .image = {}};
  StackImage& image = sample.image;
  image.pc = blocked->pc;
  image.start = image.sp = blocked->sp;
  image.words.resize(StackImage::maxWords);
  const std::size_t copied = copyIfMapped(image.sp, std::as_writable_bytes(std::span(image.words)));
  image.words.resize(copied / sizeof image.sp);
  return proc::blockedAt(thread) == blocked ? sample : CarrierSample();
}

CarrierSample sampleCarrier(const Carrier& carrier, const Stack& stack, std::uint64_t fiberId) {
  CarrierSample sample;
  for (int tries = 0; tries < maxSamplingTries && stack.suspendSeq() == 0; ++tries) {
    if (sampleBlocked(carrier, stack, sample) || sampleOnCpu(carrier, fiberId, sample.image)) break;
  }
  return sample;
}

}  // namespace weft::detail
