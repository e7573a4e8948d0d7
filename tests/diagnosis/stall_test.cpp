#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "seen.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

class Stalls : public testing::Test {
 protected:
  void SetUp() override {
    setStallHandler([this](const Stall& stall) {
      if (stall.thread.name != "hog") return;  // The machine may be too busy to run a carrier.
      seen = stall;
      eventfd_write(bell, 1);
      reported = true;
    });
  }

  void TearDown() override {
    setStallHandler({});
    close(bell);
  }

  Stall seen;
  std::atomic<bool> reported = false;
  int bell = eventfd(0, 0);
};

TEST_F(Stalls, AreReportedWhileTheyLastWithThePlaceAndThoseBehind) {
  const auto before = runtimeStats().stalls;
  stallOnce([&](std::atomic<bool>& begun) { computeUntil(begun, reported); });
  EXPECT_GE(seen.thread.since, 100ms);
  EXPECT_EQ(seen.systemCall, "");
  if (!underTsan) frameOf(seen.stack, "computeUntil");  // TSan holds signals back.
  ASSERT_EQ(seen.behind.size(), 1U);
  EXPECT_EQ(seen.behind[0].name, "tied");
  EXPECT_GT(runtimeStats().stalls, before);
  EXPECT_TRUE(contains(toString(seen), "\"hog\" has held carrier "));
}

TEST_F(Stalls, AreReportedWhileEveryCarrierThrows) {
  const auto throwUntilReported = [&](bool givesWay) {
    while (!reported) {
      EXPECT_THROW(throw std::runtime_error("as planned"), std::runtime_error);
      if (givesWay) this_thread::yield();
    }
  };
  const std::jthread others([&] { inParallel(16, [&](int) { throwUntilReported(true); }); });
  stallOnce([&](std::atomic<bool>& begun) {
    begun = true;
    throwUntilReported(false);
  });
  EXPECT_EQ(seen.thread.name, "hog");
}

[[gnu::noinline]] int holdInPoll(int descriptor) {
  const NoParking holdsCarrier;
  pollfd watched{descriptor, POLLIN, 0};
  return ppoll(&watched, 1, nullptr, nullptr);
}

TEST_F(Stalls, NameTheSystemCallAndLeaveItAlone) {
  stallOnce([&](std::atomic<bool>& begun) {
    begun = true;
    EXPECT_EQ(holdInPoll(bell), 1);
  });
  awaitState([&] { return reported.load(); });
  EXPECT_EQ(seen.systemCall, "ppoll");
  frameOf(seen.stack, sanitized ? "ppoll" : "holdInPoll");
}

TEST_F(Stalls, ThatBeginDuringAnotherReportGetTheirOwn) {
  const auto before = runtimeStats().stalls;
  const auto secondIsCounted = std::make_shared<Latch>(1);
  setStallHandler([this, secondIsCounted](const Stall& stall) {
    if (stall.thread.name != "hog") return;
    reported = true;
    secondIsCounted->wait();
  });
  stallOnce([&](std::atomic<bool>& begun) { computeUntil(begun, reported); });

  const auto again = std::make_shared<std::atomic<bool>>(false);
  const std::jthread lifter([&] {
    awaitState([&] { return runtimeStats().stalls >= before + 2; });
    setStallHandler([again](const Stall&) { *again = true; });
    secondIsCounted->countDown();
  });
  stallOnce([&](std::atomic<bool>& begun) { computeUntil(begun, *again); });
  EXPECT_GE(runtimeStats().stalls, before + 2);
}

TEST(Sampling, InterruptsNoCallOfAThreadThatComputesAndBlocksByTurns) {
  std::atomic<bool> enough = false;
  auto hog = async("hog", [&] {
    const NoParking holdsCarrier;
    const timespec moment{0, 1000};
    int interrupted = 0;
    while (!enough) {
      spinFor(30us);
      if (ppoll(nullptr, 0, &moment, nullptr) != 0) ++interrupted;
    }
    return interrupted;
  });
  // TSan holds the signal back until the thread is in one of its interceptors.
  auto sampledOnCpu = [](const StackGroup& group) {
    return group.activity == Activity::running &&
           (underTsan || (group.systemCall.empty() && !group.stack.empty()));
  };
  for (std::ptrdiff_t samples = 0; samples < 3;) {
    const std::vector<StackGroup> groups = snapshotThreads(Stacks::ofRunning).groups;
    samples += std::count_if(groups.begin(), groups.end(), sampledOnCpu);
  }
  enough = true;
  EXPECT_EQ(hog.get(), 0);
}

// In the process of `expectExit`, where it is a file.
bool stderrHasText() { return lseek(STDERR_FILENO, 0, SEEK_CUR) > 0; }

TEST(StallReports, GoToStderrAndAreLimited) {
  expectExit(
      0,
      "^weft: virtual thread #[0-9]+ \"hog\" has held carrier 0 for [^\n]*\n(    at [^\n]*\n)*"
      "1 waiting behind it:\n  #1 \"tied\" [^\n]*\n$",
      [] {
        configure({.carriers = 1});
        static_cast<void>(runtimeStats());
        const long threadsAtRest = lastingOsThreadCount();
        for (std::uint64_t count = 1; count <= 3; ++count) {
          stallOnce([&](std::atomic<bool>& begun) {
            const NoParking holdsCarrier;
            begun = true;
            while (runtimeStats().stalls < count || !stderrHasText() ||
                   osThreadCount() > threadsAtRest)
              this_thread::sleepFor(1ms);
          });
        }
      });
}

// The carrier has the lowest priority, on a CPU that another thread wants all the time.
TEST(StallReports, DoNotBlameAThreadWhoseCarrierGetsNoCpu) {
  inFreshProcess([] {
    configure({.carriers = 1});
    const auto keepToOneCpu = [cpu = sched_getcpu()] {
      cpu_set_t only{};
      CPU_SET(cpu, &only);
      ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    };
    std::atomic<bool> crowding = false;
    std::atomic<bool> starving = false;
    std::atomic<bool> enough = false;
    const std::jthread rival([&] { keepToOneCpu(), computeUntil(crowding, enough); });
    awaitState([&] { return crowding.load(); });
    const auto starved = startVirtual([&] {
      keepToOneCpu();
      EXPECT_EQ(setpriority(PRIO_PROCESS, osThreadId(), 19), 0);
      computeUntil(starving, enough);
    });
    while (!starving) this_thread::sleepFor(1ms);
    const auto behind = startVirtual([] {});
    const auto awaitHeldFor = [](std::chrono::nanoseconds length) {
      RuntimeStats now;
      while ((now = runtimeStats()).carrierLoads.at(0).heldFor < length)
        this_thread::sleepFor(10ms);
      return now;
    };
    const RuntimeStats stats = awaitHeldFor(awaitHeldFor(1ms).carrierLoads[0].heldFor + 300ms);
    EXPECT_TRUE(stats.stalls == 0 || stats.carrierLoads[0].cpu >= 50ms);
    enough = true;
    starved.join();
    behind.join();
  });
}

TEST(StallReports, LeaveOutThreadsThatWaitForAnotherCarrier) {
  inFreshProcess([] {
    configure({.carriers = 2});
    static std::atomic<bool> reported = false;
    static const StallHandler check = [](const Stall& stall) {
      for (const ThreadInfo& thread : stall.behind) {
        if (!thread.name.starts_with("behind")) continue;  // The second hog may be slow to start.
        EXPECT_EQ(thread.name, "behind " + std::to_string(stall.thread.id));
        reported = true;
      }
      if (!reported) setStallHandler(check);  // That ends the pause after a report.
    };
    setStallHandler(check);
    std::atomic<int> hogs = 0;
    inParallel(2, [&](int) {
      const NoParking holdsCarrier;  // A preempted hog could be stolen with the other's thread.
      for (++hogs; hogs < 2;) this_thread::sleepFor(1ms);
      startVirtual("behind " + std::to_string(this_thread::id()), [] {});
      while (!reported) this_thread::sleepFor(1ms);
    });
  });
}

TEST(StallReports, AreNotMadeWhileNothingWaits) {
  inFreshProcess([] {
    onVirtual([] { spinFor(300ms); });
    EXPECT_EQ(runtimeStats().stalls, 0U);
  });
}

}  // namespace
}  // namespace weft::test
