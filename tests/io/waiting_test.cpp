// Descriptors, signals and children.

#include <csignal>

#include "support/descriptors.hpp"
#include "support/kernel_refusals.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

TEST(WaitForDescriptor, EndsOnDataRoomTheEndOrADeadline) {
  auto scenario = [] {
    Ends ends = pipeEnds();
    EXPECT_EQ(codeOf([&] { waitReadable(ends.near, 1ms); }), std::errc::timed_out);
    const std::size_t queued = fill(ends.far);
    waitReadable(ends.near, 0s);
    const auto writer = startVirtual([&] { waitWritable(ends.far); });
    awaitParked(writer);
    take(ends.near, queued);
    writer.join();

    const auto cancelled = startVirtual([&] { EXPECT_THROW(waitReadable(ends.near), Cancelled); });
    const auto reader = startVirtual([&] { waitReadable(ends.near); });
    awaitParked(reader);
    cancelled.cancel();
    cancelled.join();
    ends.far.close();
    reader.join();
    waitReadable(Fd(open("/proc/self/exe", O_RDONLY)));
    EXPECT_EQ(codeOf([] { waitReadable(-1); }), std::errc::bad_file_descriptor);
    EXPECT_EQ(codeOf([] { waitWritable(1 << 30); }), std::errc::bad_file_descriptor);
  };
  scenario();
  onVirtual(scenario);
}

TEST(Signals, AreKeptUntilTheyAreWaitedForAndGoToEachSet) {
  SignalSet both{SIGUSR1, SIGUSR2};
  SignalSet second{SIGUSR2};
  EXPECT_EQ(codeOf([&] { both.wait(1ms); }), std::errc::timed_out);
  auto waiter = async([&] { return second.wait(); });
  for (const int signal : {SIGUSR2, SIGUSR1, SIGUSR1}) raise(signal);
  EXPECT_EQ(waiter.get(), SIGUSR2);
  EXPECT_EQ(both.wait(), SIGUSR1);
  EXPECT_EQ(both.wait(), SIGUSR2);
  EXPECT_EQ(codeOf([&] { both.wait(0s); }), std::errc::timed_out);

  waiter = async([&] { return both.wait(); });
  waiter.cancel();
  EXPECT_THROW(waiter.get(), TaskCancelled);
  for (const int bad : {0, 65, SIGKILL, SIGSEGV, 32})
    EXPECT_THROW(SignalSet{bad}, std::invalid_argument);
}

TEST(Signals, HaveTheirEarlierActionAfterTheLastSet) {
  expectDeath(SIGTERM, "survived", [] {
    {
      const SignalSet outer{SIGTERM};
      { const SignalSet inner{SIGTERM}; }
      raise(SIGTERM);
      std::cerr << "survived";
    }
    raise(SIGTERM);
  });
}

TEST(Signals, ComeAlsoIfEveryThreadBlocksThem) {
  inFreshProcess([] {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    SignalSet stop{SIGTERM};
    const auto waiter = startVirtual([&] { EXPECT_EQ(stop.wait(), SIGTERM); });
    awaitParked(waiter);
    kill(getpid(), SIGTERM);
    waiter.join();
  });
}

void expectChildrenToBeWaitedFor() {
  EXPECT_EQ(waitForChild(startChild({"sh", "-c", "exit 3"})).exitCode, 3);
  const pid_t sleeper = startChild({"sleep", "100"});
  EXPECT_EQ(codeOf([&] { waitForChild(sleeper, 2ms); }), std::errc::timed_out);
  auto cancelled = async([&] { return waitForChild(sleeper); });
  cancelled.cancel();
  EXPECT_THROW(cancelled.get(), TaskCancelled);
  const auto waiter = startVirtual([&] { EXPECT_EQ(waitForChild(sleeper).signal, SIGTERM); });
  awaitParked(waiter);
  kill(sleeper, SIGTERM);
  waiter.join();
  EXPECT_EQ(codeOf([&] { waitForChild(sleeper); }), std::errc::no_child_process);
}

TEST(Children, AreWaitedForWithDeadlinesAndCancellation) {
  expectChildrenToBeWaitedFor();
  onVirtual(expectChildrenToBeWaitedFor);
  EXPECT_TRUE(contains(messageOf<std::system_error>([] { startChild({"no such program"}); }),
                       "\"no such program\": No such file"));
  EXPECT_EQ(codeOf([] { startChild({}); }), std::errc::invalid_argument);
}

TEST(Children, AlsoWithoutPidfds) {
  inFreshProcess([] {
    refuse(SCMP_SYS(pidfd_open), ENOSYS);
    onVirtual(expectChildrenToBeWaitedFor);
  });
}

TEST(Children, OfAVirtualThreadHaveTheProgramsSignalMask) {
  inFreshProcess([] {
    sigset_t hangUp;
    sigemptyset(&hangUp);
    sigaddset(&hangUp, SIGHUP);
    pthread_sigmask(SIG_SETMASK, &hangUp, nullptr);
    onVirtual([] {
      EXPECT_TRUE(waitForChild(startChild({"grep", "-q", "^SigBlk:.0*1$", "/proc/self/status"}))
                      .succeeded());
    });
  });
}

}  // namespace
}  // namespace weft::test
