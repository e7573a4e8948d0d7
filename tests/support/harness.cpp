#include "harness.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>

#include "sched/src/base/kernel.hpp"

namespace weft::test {
namespace {

constexpr unsigned watchdogSeconds = 120;

void armWatchdog() {
  std::signal(SIGALRM, [](int) {
    constexpr std::string_view message = "watchdog: the test hangs\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
    std::abort();
  });
  alarm(watchdogSeconds);
}

std::string describe(std::string_view threadName, const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return std::string(threadName) + ": " + exception.what();
  } catch (...) {
    return std::string(threadName) + ": (no std::exception)";
  }
}

void failOnReportedErrors() {
  setErrorHandler([](std::string_view name, const std::exception_ptr& error) {
    ADD_FAILURE() << "reported to the error handler: " << describe(name, error);
  });
}

// As a daemon does, after which it cannot read most of its own files in /proc. Returns false if the
// new user could not start this program again, as death tests do.
bool dropRoot() {
  constexpr uid_t nobody = 65534;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  if (getuid() == 0 && (setgid(nobody) != 0 || setuid(nobody) != 0)) return false;
  return prctl(PR_SET_DUMPABLE, 0) == 0 && access(program.c_str(), X_OK) == 0;
}

class Watchdog : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { armWatchdog(); }
};

[[noreturn]] void runAsChild(const std::function<void()>& body) {
  armWatchdog();
  body();
  // GoogleTest prints nothing in the child of a death test.
  const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::exit(result.Failed() ? 1 : 0);
}

void expectEnd(const std::function<bool(int)>& ending, const std::string& pattern,
               const std::function<void()>& body) {
  if (std::getenv("WEFT_TEST_EMULATED")) GTEST_SKIP() << "qemu-user cannot start the program again";
  EXPECT_EXIT(runAsChild(body), ending, pattern);
}

}  // namespace

int largeCrowd(int plain) { return crowd(runtimeStats().carriers > 2 ? plain : plain / 10); }

void onVirtual(const std::function<void()>& body) { async(body).get(); }

void simulated(const std::function<void()>& body) { TestClock::run(body); }

void inParallel(int count, const std::function<void(int)>& body) {
  std::vector<VirtualThread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.push_back(startVirtual([&body, i] { body(i); }));
  for (const VirtualThread& thread : threads) thread.join();
}

void awaitState(const std::function<bool()>& reached) {
  while (!reached()) this_thread::yield();
}

void awaitParked(const VirtualThread& thread) {
  awaitState([&] { return thread.state() == ThreadState::waiting; });
}

void spinUntil(const std::atomic<bool>& flag) {
  const NoParking holdsCarrier;
  while (!flag) sched_yield();
}

void spinFor(std::chrono::nanoseconds length) {
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) {
  }
}

int osThreadId() { return detail::osThreadId(); }

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

ErrorLog::ErrorLog() {
  setErrorHandler([this](std::string_view name, const std::exception_ptr& error) {
    const std::lock_guard held(mutex_);
    entries_.push_back(describe(name, error));
  });
}

ErrorLog::~ErrorLog() { failOnReportedErrors(); }

Strings ErrorLog::entries() {
  const std::lock_guard held(mutex_);
  return entries_;
}

void inFreshProcess(const std::function<void()>& body) { expectExit(0, "", body); }

void expectExit(int status, const std::string& pattern, const std::function<void()>& body) {
  expectEnd(testing::ExitedWithCode(status), pattern, body);
}

void expectDeath(int signal, const std::string& pattern, const std::function<void()>& body) {
  expectEnd(testing::KilledBySignal(signal), pattern, body);
}

}  // namespace weft::test

int main(int argc, char** argv) {
  constexpr int skipped = 77;  // For Meson.
  if (std::getenv("WEFT_TEST_DROP_ROOT") && !weft::test::dropRoot()) return skipped;
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::UnitTest::GetInstance()->listeners().Append(new weft::test::Watchdog);
  weft::test::failOnReportedErrors();
  return RUN_ALL_TESTS();
}
