// What a daemon, or the parent of workers, makes before it forks.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/descriptors.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

class ForkFirst : public testing::Test {
 protected:
  void SetUp() override {
    if (underTsan) GTEST_SKIP() << "TSan cannot start threads after a fork";
  }

  static pid_t startWorker(const std::function<void()>& body) {
    const pid_t worker = fork();
    if (worker != 0) return worker;
    EXPECT_NO_THROW(body());
    _exit(HasFailure() ? 1 : 0);
  }

  // The second fork also shows that waiting for the first worker has started nothing.
  static void inTwoWorkers(const std::function<void()>& body) {
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(waitForChild(startWorker(body)).succeeded());
  }
};

TEST_F(ForkFirst, ExecutorsOfEachKindAndPoolsWorkInTheChildren) {
  inFreshProcess([] {
    auto plain = newVirtualThreadPool();
    auto tenant = newVirtualThreadPool({.weight = 2, .timeQuota = 1h});
    auto caller = newCallerExecutor();
    auto scheduler = newScheduledThreadPool(1, "jobs");
    ResourcePool<pid_t> pool({.size = 1}, getpid);
    std::atomic<pid_t> filledBy = 0;
    const ResourcePool<pid_t> eager({.size = 1, .minIdle = 1}, [&] { return filledBy = getpid(); });
    EXPECT_EQ(tenant.stats().completed + pool.stats().idle, 0U);
    newVirtualThreadPool({.weight = 1}).shutdown();
    inTwoWorkers([&] {
      for (Executor* each : {&plain, &tenant, &caller})
        EXPECT_EQ(each->submit(getpid).get(), getpid());
      EXPECT_EQ(scheduler.schedule(getpid, 1ms).get(), getpid());
      EXPECT_EQ(*pool.acquire(), getpid());
      awaitState([&] { return filledBy == getpid(); });
    });
  });
}

TEST_F(ForkFirst, LimitsThatAreConfiguredAfterATenantWasMadeHoldForIt) {
  inFreshProcess([] {
    Latch gate(1);
    auto tenant = newVirtualThreadPool({.weight = 1});
    configure({.maxRunning = 1, .maxQueued = 0});
    tenant.submit([&] { gate.wait(); });
    EXPECT_FALSE(tenant.trySubmit([] {}));
    gate.countDown();
  });
}

TEST_F(ForkFirst, SocketsAndFilesWorkInTheChildren) {
  inFreshProcess([] {
    const Scratch folder;
    auto numeric = TcpListener::bind("127.0.0.1:0");
    auto named = TcpListener::bind("localhost:0");
    auto udp = UdpSocket::bind("127.0.0.1:0");
    auto local = UnixListener::bind(folder / "socket");
    auto pair = UnixStream::pair();
    auto file = File::open(folder / "log", OpenMode::create);
    file.writeAt(0, "parent");
    inTwoWorkers([&] {
      EXPECT_EQ(codeOf([&] { static_cast<void>(numeric.accept(1ms)); }), std::errc::timed_out);
      for (TcpListener* listener : {&numeric, &named}) {
        auto server = async([&] { listener->accept().writeAll("tcp"); });
        auto client = TcpStream::connect(listener->localAddress().toString());
        EXPECT_EQ(readSome(client), "tcp");
        server.get();
      }
      auto server = async([&] {
        std::string text(6, '-');
        EXPECT_EQ(udp.receive(text).size, 3U);
        file.readAt(0, text);
        local.accept().writeAll(text + readSome(pair.first));
      });
      udp.sendTo("udp", udp.localAddress());
      pair.second.writeAll("!");
      auto client = UnixStream::connect(local.path());
      EXPECT_EQ(readSome(client), "parent!");
      server.get();
    });
  });
}

TEST_F(ForkFirst, AFileCallWithADeadlineMayBeTheFirstUse) {
  inFreshProcess([] {
    const Scratch folder;
    EXPECT_EQ(File::open(folder / "log", OpenMode::create, 1h).writeAt(0, "text", 1h), 4U);
  });
}

TEST_F(ForkFirst, EachProcessHasItsOwnSignals) {
  inFreshProcess([] {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    std::optional<SignalSet> signals(std::in_place, std::initializer_list<int>{SIGUSR1, SIGUSR2});
    EXPECT_EQ(codeOf([&] { signals->wait(1ms); }), std::errc::timed_out);
    inTwoWorkers([&] {
      auto waiter = async([&] { return signals->wait(); });
      kill(getpid(), SIGUSR1);
      EXPECT_EQ(waiter.get(), SIGUSR1);
    });
    // Only the signalfd sees a blocked signal, and this worker must not empty the parent's.
    EXPECT_TRUE(waitForChild(startWorker([&] { signals.reset(); })).succeeded());
    const pid_t sender = startWorker([] { kill(getppid(), SIGUSR2); });
    EXPECT_EQ(signals->wait(), SIGUSR2);
    EXPECT_TRUE(waitForChild(sender).succeeded());
  });
}

TEST_F(ForkFirst, EachProcessHasItsOwnCompletionQueue) {
  inFreshProcess([] {
    auto executor = newVirtualThreadPool();
    CompletionQueue queue(1);
    inTwoWorkers([&] {
      EXPECT_EQ(codeOf([&] { waitReadable(queue.descriptor(), 0s); }), std::errc::timed_out);
      queue.submit(
          executor, [] {}, [](Future<void>) {});
      waitReadable(queue.descriptor());
    });
  });
}

}  // namespace
}  // namespace weft::test
