// What parks and what holds its carrier, whether a wait ties its thread, and what cancellation
// does.

#include <netdb.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <condition_variable>
#include <fstream>
#include <shared_mutex>

#include "lets_others_run.hpp"
#include "stage.hpp"
#include "support/migration.hpp"
#include "wait_cases.hpp"

namespace weft::test {
namespace {

using enum WaitCase::Kind;

class Parks : public testing::TestWithParam<WaitCase> {};
class CancellableWait : public testing::TestWithParam<WaitCase> {};
class HoldsItsCarrier : public testing::TestWithParam<WaitCase> {};
class AfterAHookedWait : public Migration, public testing::WithParamInterface<WaitCase> {};

INSTANTIATE_TEST_SUITE_P(Each, Parks, testing::ValuesIn(waitCases({fails, runsItsCourse})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Each, CancellableWait, testing::ValuesIn(waitCases({fails})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Each, AfterAHookedWait,
                         testing::ValuesIn(waitCases({fails, runsItsCourse})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Each, HoldsItsCarrier, testing::ValuesIn(waitCases({holdsCarrier})),
                         testing::PrintToStringParamName());

TEST_P(Parks, UntilItIsWoken) {
  GetParam().setUp([](const auto& wait, const auto& wake) {
    const auto thread = startVirtual([&] { EXPECT_GE(wait(), 0); });
    awaitParked(thread);
    onVirtual([] {});
    wake();
    thread.join();
  });
}

TEST_P(Parks, AndFailsOrRunsItsCourseWhenCancelled) {
  const bool shouldFail = GetParam().kind == fails;
  GetParam().setUp([&](const auto& wait, const auto& wake) {
    const auto thread = startVirtual([&] {
      const int error = wait() < 0 ? errno : 0;
      EXPECT_EQ(error, shouldFail ? ECANCELED : 0);
    });
    awaitParked(thread);
    thread.cancel();
    if (!shouldFail) {
      EXPECT_FALSE(thread.joinFor(2ms));
      wake();
    }
    thread.join();
  });
}

TEST_P(CancellableWait, FailsAsATimeoutAtATimeLimit) {
  GetParam().setUp([](const auto& wait, const auto& /*wake*/) {
    onVirtual([&] {
      const long result = withTimeout(1ms, wait);
      EXPECT_TRUE(result == 0 || (result < 0 && errno == ETIMEDOUT)) << result << ", " << errno;
    });
  });
}

TEST_P(CancellableWait, ParksInARetryLoopAndGetsWhatItWaitsFor) {
  if (GetParam().name == std::string_view("connect")) GTEST_SKIP() << "it takes TCP a second";
  GetParam().setUp([](const auto& wait, const auto& wake) {
    std::atomic<int> failures = 0;
    const auto thread = startVirtual([&] {
      EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
      while (wait() < 0) ++failures;
    });
    thread.cancel();
    awaitState([&] { return failures > 0 && thread.state() == ThreadState::waiting; });
    wake();
    thread.join();
  });
}

TEST_P(AfterAHookedWait, TheThreadCanMove) {
  GetParam().setUp([](const auto& wait, const auto& wake) { expectToMoveInWait(wait, wake); });
}

TEST_F(Migration, SoCanOneThatSleepsOrYields) {
  const timespec length{0, 100'000};
  expectToMoveInRepeated([] { std::this_thread::sleep_for(100us); });
  expectToMoveInRepeated([] { std::this_thread::yield(); });
  expectToMoveInRepeated([] { usleep(100); });
  expectToMoveInRepeated([&] { clock_nanosleep(CLOCK_MONOTONIC, 0, &length, nullptr); });
}

TEST_F(Migration, SoCanOneThatUsesAFileOrLooksUpAName) {
  const Scratch scratch;
  const Fd file(open((scratch / "file").c_str(), O_RDWR | O_CREAT, 0600));
  expectToMoveInRepeated([&] { fdatasync(file); });
  expectToMoveInRepeated([] {
    addrinfo* found = nullptr;
    if (getaddrinfo("localhost", nullptr, nullptr, &found) == 0) freeaddrinfo(found);
  });
}

TEST_F(Migration, AndOneThatHoldsLocksWhichKnowTheirOwner) {
  std::recursive_mutex recursive;
  std::shared_mutex shared;
  expectToMoveInBody([&](const auto& park) {
    const std::scoped_lock held(recursive, shared);
    park();
    const std::lock_guard again(recursive);
  });
  EXPECT_EQ(std::try_lock(recursive, shared), -1);
  const std::scoped_lock held(std::adopt_lock, recursive, shared);
}

TEST_P(HoldsItsCarrier, WhileItWaits) {
  GetParam().setUp([](const auto& wait, const auto& wake) {
    std::atomic<int> carrier = 0;
    const auto thread = startVirtual([&] {
      const Pinned here;
      carrier = osThreadId();
      EXPECT_GE(wait(), 0);
    });
    // An idle carrier sleeps in epoll.
    awaitState([&] {
      long call = -1;
      std::ifstream("/proc/self/task/" + std::to_string(carrier) + "/syscall") >> call;
      return call >= 0 && call != SYS_epoll_pwait && sleepsInKernel(carrier) &&
             !thread.joinFor(2ms);
    });
    wake();
    thread.join();
  });
}

TEST(Sleeps, Park) {
  const timespec length{0, 1'000'000};
  expectToLetOthersRun([] { std::this_thread::sleep_for(1ms); });
  expectToLetOthersRun(
      [] { std::this_thread::sleep_until(std::chrono::system_clock::now() + 20ms); });
  expectToLetOthersRun([] { std::this_thread::yield(); });
  expectToLetOthersRun([] { sleep(0); });
  expectToLetOthersRun([] { usleep(1000); });
  expectToLetOthersRun([&] { clock_nanosleep(CLOCK_REALTIME, 0, &length, nullptr); });
}

TEST(Sleeps, RunTheirCourseWhenCancelledAndFollowTheTestClock) {
  simulated([] {
    const auto start = Clock::now();
    const auto sleeper = startVirtual([] { EXPECT_EQ(sleep(3600), 0U); });
    TestClock::settle();
    sleeper.cancel();
    sleeper.join();
    EXPECT_EQ(Clock::now() - start, 1h);
  });
}

TEST(TimedWaits, MoveTheTestClockOnceAndTakeRealTimeToo) {
  simulated([] {
    std::mutex mutex;
    std::unique_lock held(mutex);
    const auto start = Clock::now();
    EXPECT_FALSE(std::condition_variable().wait_for(held, 20ms, [] { return false; }));
    EXPECT_LE(Clock::now() - start, 20ms);
  });
}

TEST(ACallThatNeedNotWait, DoesNotSwitch) {
  const Ends socket = tcpEnds();
  const Ends pipe = pipeEnds();
  std::mutex mutex;
  EXPECT_TRUE(keepsOthersOff([&] {
    const std::lock_guard held(mutex);
    for (const Ends* ends : {&socket, &pipe}) put(ends->far, "x");
    pollfd entry{pipe.near, POLLIN, 0};
    poll(&entry, 1, -1);
    take(pipe.near, 1);
    addrinfo* found = nullptr;
    if (getaddrinfo("127.0.0.1", "80", nullptr, &found) == 0) freeaddrinfo(found);
  }));
}

TEST(ALoopOfWaitsWithNoTime, LetsOthersRun) {
  std::mutex mutex;
  expectToLetOthersRun([] { spinFor(3ms), poll(nullptr, 0, 0); });
  expectToLetOthersRun([&] {
    std::unique_lock held(mutex);
    spinFor(3ms);
    std::condition_variable().wait_for(held, 0s);
  });
}

TEST(NoParking, KeepsOthersOffTheCarrier) {
  EXPECT_TRUE(keepsOthersOff([] {
    const NoParking outer;
    { const NoParking inner; }
    std::this_thread::sleep_for(3ms);
    this_thread::sleepFor(3ms);
    this_thread::yield();
    this_thread::checkpoint();
    EXPECT_EQ(blocking([] { return 1; }), 1);
  }));
}

TEST(NoParking, StillLetsSocketsAndCancellationEndAWait) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  Latch accepted(1);
  const auto thread = startVirtual([&] {
    const NoParking guard;
    listener.accept();
    accepted.countDown();
    EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
  });
  awaitParked(thread);
  const auto client = TcpStream::connect("127.0.0.1:" + std::to_string(listener.port()));
  accepted.wait();
  thread.cancel();
  thread.join();
}

TEST(Files, ParkOnlyWhenTheyNeedTheDisk) {
  const Scratch scratch;
  const std::string path = scratch / "file";
  std::string text = numbered(1 << 20);
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT, 0600));
  put(file, text);
  const Fd synchronous(open(path.c_str(), O_WRONLY | O_APPEND | O_DSYNC));
  expectToLetOthersRun([&] { put(synchronous, "x"); });
  expectToLetOthersRun([&] { fsync(file); });
  iovec piece{text.data(), 1};
  if (preadv2(file, &piece, 1, 0, RWF_NOWAIT) < 0) GTEST_SKIP() << "this file system cannot tell";
  // A folder counts as slow for a while after an open has waited, as on a busy machine any may.
  awaitState([&] { return !letsOthersRun([&] { std::getline(std::ifstream(path), text); }); });
  awaitState([&] {
    return !letsOthersRun([&] { std::getline(std::ifstream("/proc/self/status"), text); });
  });
  expectToLetOthersRun([&] {
    alignas(4096) static std::array<char, 4096> block;
    fcntl(file, F_SETFL, O_DIRECT);
    EXPECT_EQ(pread(file, block.data(), block.size(), 0), 4096);
  });
}

TEST(Cancellation, FailsSocketCallsThatWouldNotWaitButLosesNothing) {
  const Ends socket = tcpEnds();
  const Ends pipe = pipeEnds();
  put(socket.far, "x");
  Latch cancelled(1);
  const auto thread = startVirtual([&] {
    {
      const Uncancellable guard;
      cancelled.wait();
    }
    char byte = 0;
    auto errorOf = [](long result) { return result < 0 ? errno : 0; };
    EXPECT_EQ(errorOf(read(socket.near, &byte, 1)), ECANCELED);
    EXPECT_EQ(errorOf(send(socket.near, "x", 1, MSG_DONTWAIT)), ECANCELED);
    EXPECT_EQ(errorOf(poll(nullptr, 0, 0)), ECANCELED);
    addrinfo* found = nullptr;
    EXPECT_EQ(errorOf(getaddrinfo("localhost", nullptr, nullptr, &found)), ECANCELED);
    EXPECT_EQ(write(pipe.far, "x", 1), 1) << "its last words";
    const Scratch scratch;
    EXPECT_TRUE(std::ofstream(scratch / "file") << "saved" << std::flush);
    const Uncancellable guard;
    EXPECT_EQ(take(socket.near, 1), "x");
  });
  thread.cancel();
  cancelled.countDown();
  thread.join();
}

TEST(Cancellation, OfAWriteReturnsWhatWasSent) {
  Ends ends = unixEnds();
  const std::string text = numbered(1'000'000);
  long sent = 0;
  const auto writer = startVirtual([&] { sent = write(ends.far, text.data(), text.size()); });
  awaitParked(writer);
  writer.cancel();
  writer.join();
  ends.far.close();
  EXPECT_TRUE(sent > 0 && take(ends.near, text.size()) == text.substr(0, sent));
}

}  // namespace
}  // namespace weft::test
