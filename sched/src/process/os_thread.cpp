#include "os_thread.hpp"

#include <pthread.h>

#include <csignal>
#include <memory>
#include <system_error>

#include "sched/src/base/thread_local.hpp"
#include "sched/src/base/valgrind.hpp"
#include "sched/src/glibc/exit_notice.hpp"
#include "sched/src/glibc/thread_image.hpp"

namespace weft::detail {
namespace {

// As the kernel has them, with a bit for each signal.
struct SignalMasks {
  std::optional<std::uint64_t> program;  // Empty on the program's own threads.
  std::optional<std::uint64_t> ofFiber;  // If the running fiber has its own.
  std::uint64_t runtime = 0;
};

WEFT_THREAD_LOCAL PerOsThread<SignalMasks> masks;

SignalMasks masksOfOsThread() noexcept {
  const CriticalSection onOneCarrier;
  return *masks;
}

constexpr std::uint64_t reachCarriers = [] {
  std::uint64_t bits = 0;
  for (const int signal : synchronousSignals) bits |= signalBit(signal);
  return bits;
}();

sigset_t allSignals() noexcept {
  sigset_t signals;
  sigfillset(&signals);
  return signals;
}

// A new thread inherits its creator's mask, so there is no moment at which it could take a signal.
// The hooks also leave this mask alone, where they would replace the one that Weft's threads have.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    const sigset_t signals = allSignals();
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

  [[nodiscard]] const sigset_t& before() const noexcept { return before_; }

 private:
  sigset_t before_{};
};

void* ownDtvAllocation() noexcept {
  if (!valgrind::running() || !glibc::ThreadImage::exists()) return nullptr;
  return glibc::ThreadImage::instance().layout().dtvAllocation(glibc::ThreadPointer::current());
}

std::string kernelName(const std::string& name) { return name.substr(0, 15); }

// Returns `create(threadMain)`, which must start a thread or throw `std::system_error`.
template <class Create>
auto createOsThread(const std::string& name, std::function<void()> body, Create create) {
  const SignalsBlocked blocked;
  const std::uint64_t mask = masksOfOsThread().program.value_or(blocked.before().__val[0]);
  try {
    return create([mask, shortName = kernelName(name), body = std::move(body)] {
      pthread_setname_np(pthread_self(), shortName.c_str());
      sigset_t own = allSignals();
      own.__val[0] &= mask | ~reachCarriers;
      pthread_sigmask(SIG_SETMASK, &own, nullptr);
      *masks = {.program = mask, .ofFiber = {}, .runtime = exchangeSignalMask(nullptr)};
      glibc::plantExitNotice(glibc::ThreadPointer::current());
      [[maybe_unused]] void* volatile const dtvForValgrind = ownDtvAllocation();
      body();
      weftThread.watchedForExit = false;
      *masks = {};
    });
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "weft: cannot start the thread " + name);
  }
}

void* runAndDelete(void* threadMain) {
  const std::unique_ptr<std::function<void()>> owned(
      static_cast<std::function<void()>*>(threadMain));
  (*owned)();
  return nullptr;
}

void createDetached(std::function<void()> threadMain) {
  auto* const passed = new std::function<void()>(std::move(threadMain));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, runAndDelete, passed);
  pthread_attr_destroy(&attributes);
  if (error == 0) return;
  delete passed;
  throw std::system_error(error, std::generic_category());
}

}  // namespace

std::thread startOsThread(const std::string& name, std::function<void()> body) {
  return createOsThread(name, std::move(body),
                        [](auto threadMain) { return std::thread(std::move(threadMain)); });
}

void startDetachedOsThread(const std::string& name, std::function<void()> body) {
  createOsThread(name, std::move(body), createDetached);
}

bool onRuntimeThread() noexcept { return masksOfOsThread().program.has_value(); }

std::optional<sigset_t> programSignalMask() noexcept {
  const SignalMasks present = masksOfOsThread();
  if (!present.program) return std::nullopt;
  return sigset_t{{present.ofFiber.value_or(*present.program)}};
}

bool isProgramsSignalMask(const sigset_t& mask) noexcept { return masks->program == mask.__val[0]; }

void setFibersSignalMask(const sigset_t* mask) noexcept {
  masks->ofFiber = mask ? std::optional(mask->__val[0]) : std::nullopt;
  const std::uint64_t blocked = expectedSignalMask();
  exchangeSignalMask(&blocked);
}

std::uint64_t runtimeSignalMask() noexcept { return masksOfOsThread().runtime; }

// A fiber's mask decides only about the signals that reach its carrier.
std::uint64_t expectedSignalMask() noexcept {
  if (!masks->ofFiber) return masks->runtime;
  return (masks->runtime & ~reachCarriers) | (*masks->ofFiber & reachCarriers);
}

ThreadGroup::~ThreadGroup() {
  if (threads_.empty()) return;
  decision_.set_value(false);
  for (std::thread& thread : threads_) thread.join();
}

void ThreadGroup::add(const std::string& name, std::function<void()> body) {
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(startOsThread(name, [proceed = proceed_, body = std::move(body)] {
    if (proceed.get()) body();
  }));
  // So that it has its name when the runtime has started, even if it has yet to run.
  pthread_setname_np(threads_.back().native_handle(), kernelName(name).c_str());
}

void ThreadGroup::release() noexcept {
  decision_.set_value(true);
  for (std::thread& thread : threads_) thread.detach();
  threads_.clear();
}

}  // namespace weft::detail
