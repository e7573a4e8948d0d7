#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

namespace weft::test {

using namespace std::chrono_literals;

#if defined(__SANITIZE_THREAD__)
inline constexpr bool underTsan = true;
#else
inline constexpr bool underTsan = false;
#endif
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool underAsan = true;
#else
inline constexpr bool underAsan = false;
#endif
inline constexpr bool sanitized = underAsan || underTsan;

#define SKIP_IF_SANITIZED() \
  if (sanitized) GTEST_SKIP() << "a sanitizer's own memory would be measured"

/// How many threads to have at once. TSan takes 0.8 MB for each.
constexpr int crowd(int plain) {
  return std::min(plain, underTsan ? 500 : underAsan ? 5000 : plain);
}

/// For the largest crowds, which only the runs with many carriers have in full. It starts the
/// runtime.
int largeCrowd(int plain);

/// How often to repeat something.
constexpr int rounds(int plain) { return plain / (underTsan ? 50 : underAsan ? 10 : 1); }

void onVirtual(const std::function<void()>& body);
void simulated(const std::function<void()>& body);

/// Starts `count` virtual threads and joins them.
void inParallel(int count, const std::function<void(int)>& body);

/// For a state that has no event of its own. The watchdog ends a test in which it never comes.
void awaitState(const std::function<bool()>& reached);
void awaitParked(const VirtualThread& thread);

/// Holds the carrier until the flag is set.
void spinUntil(const std::atomic<bool>& flag);
void spinFor(std::chrono::nanoseconds length);

/// The kernel's id for the calling OS thread. On a virtual thread that is its carrier.
int osThreadId();

/// The `what()` of the `Error` that `call` throws.
template <class Error>
std::string messageOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

/// The reason of the `Error` that `call` throws.
template <class Error>
auto reasonOf(const std::function<void()>& call)
    -> std::optional<decltype(std::declval<Error>().reason())> {
  try {
    call();
  } catch (const Error& error) {
    return error.reason();
  }
  return std::nullopt;
}

testing::AssertionResult contains(const std::string& text, const std::string& part);

/// Calls a function when it is destroyed, unless it has been moved from.
class OnDestruction {
 public:
  explicit OnDestruction(std::function<void()> action) : action_(std::move(action)) {}
  OnDestruction(OnDestruction&& other) noexcept : action_(std::exchange(other.action_, nullptr)) {}
  ~OnDestruction() {
    if (action_) action_();
  }

 private:
  std::function<void()> action_;
};

/// Collects what reaches the error handler, as "name: what". Without one, that fails the test.
class ErrorLog {
 public:
  ErrorLog();
  ~ErrorLog();
  ErrorLog(const ErrorLog&) = delete;
  ErrorLog& operator=(const ErrorLog&) = delete;

  [[nodiscard]] std::vector<std::string> entries();

 private:
  Mutex mutex_;
  std::vector<std::string> entries_;
};

using Strings = std::vector<std::string>;
using Ints = std::vector<int>;

/// Runs `body` in a new process, whose runtime has not started. Its failed expectations fail the
/// test. A test does nothing else, since the new process runs it again up to this call.
void inFreshProcess(const std::function<void()>& body);

/// The same for a body that ends the process, with `status` or by `signal`, and whose stderr must
/// match `pattern`.
void expectExit(int status, const std::string& pattern, const std::function<void()>& body);
void expectDeath(int signal, const std::string& pattern, const std::function<void()>& body);

}  // namespace weft::test
