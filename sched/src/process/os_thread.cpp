#include "os_thread.hpp"

#include <pthread.h>

#include <csignal>
#include <cstring>
#include <system_error>

#include "sched/src/base/thread_local.hpp"
#include "sched/src/glibc/exit_notice.hpp"

namespace weft::detail {
namespace {

struct SignalMasks {
  // Points into the frame of a thread that Weft started, and is null on the program's own threads.
  const sigset_t* program = nullptr;
  std::uint64_t runtime = 0;
  const sigset_t* ofFiber = nullptr;  // If the running fiber has its own. It is in that frame too.
  sigset_t* roomForFiber = nullptr;
};

WEFT_THREAD_LOCAL PerOsThread<SignalMasks> masks;

sigset_t asynchronousSignals() noexcept {
  sigset_t signals;
  sigfillset(&signals);
  for (const int own : synchronousSignals) sigdelset(&signals, own);
  return signals;
}

// A new thread inherits its creator's mask, so there is no moment at which it could take a signal.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    const sigset_t signals = asynchronousSignals();
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

  [[nodiscard]] const sigset_t& before() const noexcept { return before_; }

 private:
  sigset_t before_{};
};

std::string kernelName(const std::string& name) { return name.substr(0, 15); }

}  // namespace

std::thread startOsThread(const std::string& name, std::function<void()> body) {
  const SignalsBlocked blocked;
  const sigset_t mask = masks->program ? *masks->program : blocked.before();
  try {
    return std::thread([mask, shortName = kernelName(name), body = std::move(body)] {
      pthread_setname_np(pthread_self(), shortName.c_str());
      sigset_t ofFiber{};
      *masks = {.program = &mask, .runtime = exchangeSignalMask(nullptr), .roomForFiber = &ofFiber};
      glibc::plantExitNotice(glibc::ThreadPointer::current());
      body();
      weftThread.watchedForExit = false;
      *masks = {};
    });
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "weft: cannot start the thread " + name);
  }
}

bool onRuntimeThread() noexcept { return masks->program != nullptr; }

const sigset_t* programSignalMask() noexcept {
  return masks->ofFiber ? masks->ofFiber : masks->program;
}

bool isProgramsSignalMask(const sigset_t& mask) noexcept {
  return std::memcmp(&mask, masks->program, sizeof masks->runtime) == 0;
}

void setFibersSignalMask(const sigset_t* mask) noexcept {
  if (mask) *masks->roomForFiber = *mask;
  masks->ofFiber = mask ? masks->roomForFiber : nullptr;
  sigset_t blocked = asynchronousSignals();
  if (mask) sigorset(&blocked, &blocked, mask);
  exchangeSignalMask(mask ? static_cast<const void*>(&blocked) : &masks->runtime);
}

std::uint64_t runtimeSignalMask() noexcept { return masks->runtime; }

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
