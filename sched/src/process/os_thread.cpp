#include "os_thread.hpp"

#include <pthread.h>

#include <csignal>
#include <cstring>
#include <optional>
#include <system_error>

#include "loader_lock.hpp"
#include "runtime_hooks.hpp"
#include "sched/src/base/opaque.hpp"

namespace weft::detail {
namespace {

// Points into the frame of a thread that Weft started, and is null on the program's own threads.
WEFT_THREAD_LOCAL const sigset_t* programMask = nullptr;
WEFT_THREAD_LOCAL std::uint64_t runtimeMask = 0;
WEFT_THREAD_LOCAL std::optional<sigset_t> fibersMask;
WEFT_THREAD_LOCAL bool watchedForExit = false;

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
  return startBareOsThread(name, [body = std::move(body)] {
    watchForExit(briefLoaderWait);
    body();
    if (watchedForExit) {
      watchThreadForExit(false);
    } else {
      clearOsThreadLocals();
    }
  });
}

void watchForExit(std::chrono::milliseconds timeout) noexcept {
  if (watchedForExit) return;
  const LoaderLock loader(LoaderLock::Of::libraries, timeout);
  if (loader.busy()) return;
  watchedForExit = true;
  watchThreadForExit(true);
  clearLocalsAtThreadEnd();
}

std::thread startBareOsThread(const std::string& name, std::function<void()> body) {
  const SignalsBlocked blocked;
  const sigset_t mask = programMask ? *programMask : blocked.before();
  try {
    return std::thread([mask, shortName = kernelName(name), body = std::move(body)] {
      pthread_setname_np(pthread_self(), shortName.c_str());
      programMask = &mask;
      runtimeMask = exchangeSignalMask(nullptr);
      body();
      programMask = nullptr;
    });
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "weft: cannot start the thread " + name);
  }
}

WEFT_OPAQUE bool onRuntimeThread() noexcept { return programMask != nullptr; }

WEFT_OPAQUE const sigset_t* programSignalMask() noexcept {
  return fibersMask ? &*fibersMask : programMask;
}

WEFT_OPAQUE bool isProgramsSignalMask(const sigset_t& mask) noexcept {
  return std::memcmp(&mask, programMask, sizeof runtimeMask) == 0;
}

WEFT_OPAQUE void setFibersSignalMask(const sigset_t* mask) noexcept {
  fibersMask = mask ? std::optional(*mask) : std::nullopt;
  sigset_t blocked = asynchronousSignals();
  if (mask) sigorset(&blocked, &blocked, mask);
  exchangeSignalMask(mask ? static_cast<const void*>(&blocked) : &runtimeMask);
}

WEFT_OPAQUE std::uint64_t runtimeSignalMask() noexcept { return runtimeMask; }

ThreadGroup::~ThreadGroup() {
  if (threads_.empty()) return;
  decision_.set_value(false);
  for (std::thread& thread : threads_) thread.join();
}

void ThreadGroup::add(const std::string& name, std::function<void()> body) {
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(startBareOsThread(name, [proceed = proceed_, body = std::move(body)] {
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
