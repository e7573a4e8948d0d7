// A wall clock that jumps, with the real timers. A test must not set the machine's clock. So this
// program has a `system_clock` of its own, and makes Weft's timerfd readable as a jump would.

#include <sys/timerfd.h>

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <future>
#include <mutex>

#include "support/harness.hpp"

namespace {
constinit std::atomic<std::chrono::seconds> wallClockShift{std::chrono::seconds(0)};
}

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time_point(seconds(time.tv_sec) + nanoseconds(time.tv_nsec) + wallClockShift.load());
}

namespace weft::test {
namespace {

std::string theTimerfd() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (read_symlink(entry, closed) == "anon_inode:[timerfd]") return entry.path().filename();
  }
  throw std::runtime_error("the process has no timerfd");
}

int settimeFlagsOf(const std::string& timer) {
  std::ifstream info("/proc/self/fdinfo/" + timer);
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("settime flags:"))
      return std::stoi(line.substr(line.find(':') + 1), nullptr, 8);
  }
  throw std::runtime_error("the kernel does not tell a timerfd's flags");
}

void shiftWallClock(std::chrono::seconds shift) {
  const std::string timer = theTimerfd();
  awaitState(
      [&] { return settimeFlagsOf(timer) == (TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET); });
  wallClockShift = shift;
  const itimerspec atOnce{{}, {0, 1}};
  ASSERT_EQ(timerfd_settime(std::stoi(timer), 0, &atOnce, nullptr), 0);
}

TEST(WallClock, EachJumpWakesTheSchedulesThatItConcerns) {
  inFreshProcess([] {
    auto scheduler = newScheduledThreadPool(1);
    const auto began = std::chrono::system_clock::now();
    auto first = scheduler.schedule([] {}, began + 1h);
    auto second = scheduler.schedule([] {}, began + 2h);
    auto steady = scheduler.schedule([] {}, 30min);
    this_thread::sleepFor(20ms);  // For the delay scheduler to go to sleep.
    shiftWallClock(61min);
    first.get();
    EXPECT_FALSE(second.ready());
    shiftWallClock(121min);
    second.get();
    EXPECT_FALSE(steady.ready());

    const auto job = scheduler.scheduleCron([] {}, Cron("0 0 29 2 *"));
    shiftWallClock(-std::chrono::years(10));
    awaitState([&] { return job.nextRun() < began; });
  });
}

TEST(WallClock, AJumpForwardEndsStandardWaitsUntilAWallTime) {
  if (underTsan) GTEST_SKIP() << "this program has no hooks under TSan";
  inFreshProcess([] {
    const auto end = std::chrono::system_clock::now() + 1h;
    std::timed_mutex taken;
    const std::lock_guard held(taken);
    const std::array waiters{
        startVirtual([&] {
          std::mutex mutex;
          std::unique_lock own(mutex);
          EXPECT_FALSE(std::condition_variable().wait_until(own, end, [] { return false; }));
        }),
        startVirtual([&] { EXPECT_FALSE(taken.try_lock_until(end)); }), startVirtual([&] {
          std::promise<void> unkept;
          EXPECT_EQ(unkept.get_future().wait_until(end), std::future_status::timeout);
        }),
        startVirtual([&] {
          const timespec at{std::chrono::system_clock::to_time_t(end), 0};
          EXPECT_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &at, nullptr), 0);
        })};
    for (const VirtualThread& waiter : waiters) awaitParked(waiter);
    shiftWallClock(2h);
    for (const VirtualThread& waiter : waiters) waiter.join();
  });
}

}  // namespace
}  // namespace weft::test
