// A carrier that is blocked in the kernel, or cannot be preempted, holds up no other thread.

#include <sys/mman.h>
#include <sys/syscall.h>

#include <iostream>
#include <mutex>

#include "sched/src/base/kernel.hpp"
#include "support/harness.hpp"
#include "support/loopback.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

/// Blocks its callers in the kernel, unseen by any hook, until it is opened.
class KernelGate {
 public:
  void wait() {
    const NoParking notPreempted;
    ++waiting;
    while (open_ == 0) detail::futexWait(open_, 0);
  }

  void open() {
    open_ = 1;
    detail::futexWake(&open_, INT32_MAX);
  }

  std::atomic<int> waiting = 0;

 private:
  std::atomic<std::uint32_t> open_ = 0;
};

int carriers() { return static_cast<int>(runtimeStats().carriers); }

void awaitSpares(std::size_t count) {
  while (runtimeStats().spareCarriers != count) this_thread::sleepFor(1ms);
}

TEST(SpareCarriers, StandInForBlockedOnesAndRetire) {
  inFreshProcess([] {
    const int blocked = carriers() + 20;
    for (int round = 0; round < 3; ++round) {
      KernelGate gate;
      const auto opener = startVirtual([&] {
        while (gate.waiting < blocked) this_thread::sleepFor(1ms);
        Connection pair;
        const auto writer = startVirtual([&] { pair.near.writeAll("x"); });
        EXPECT_EQ(readSome(pair.far), "x");
        writer.join();
        EXPECT_GE(runtimeStats().spareCarriers, 21U);
        const std::string metrics = metricsText();
        const std::string name = "\nweft_spare_carriers ";
        EXPECT_GE(std::stoi(metrics.substr(metrics.find(name) + name.size())), 21);
        gate.open();
      });
      inParallel(blocked, [&](int) { gate.wait(); });
      opener.join();
      awaitSpares(0);
    }
    while (lastingOsThreadCount() > carriers() + 3 + underTsan) this_thread::sleepFor(20ms);
  });
}

TEST(SpareCarriers, StartOnlyWhileWorkLacksACarrier) {
  inFreshProcess([] {
    configure({.carriers = 2});
    KernelGate gate;
    std::atomic<std::size_t> sparesBefore = 0;  // While this thread waited for a carrier.
    const auto blocked = startVirtual([&] {
      sparesBefore = runtimeStats().spareCarriers;
      gate.wait();
    });
    awaitState([&] { return gate.waiting == 1; });
    this_thread::sleepFor(100ms);
    EXPECT_LE(runtimeStats().spareCarriers, sparesBefore);

    // Nothing runs, so the ticks must end although one carrier is stuck.
    const auto delayWakeUps = [] {
      for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        if (name == "weft-delay")
          return statusField("voluntary_ctxt_switches:", task.path() / "status");
      }
      return -1L;
    };
    for (long before = -1; std::exchange(before, delayWakeUps()) != before;)
      this_thread::sleepFor(100ms);
    gate.open();
    blocked.join();
  });
}

TEST(SpareCarriers, AreCappedAndWhatIsLeftIsAStall) {
  inFreshProcess([] {
    configure({.carriers = 1, .maxSpareCarriers = 3});
    setStallHandler([](const Stall&) {});
    KernelGate gate;
    const std::jthread opener([&] {
      while (runtimeStats().stalls == 0 || gate.waiting < 4) this_thread::sleepFor(1ms);
      EXPECT_EQ(gate.waiting, 4);
      EXPECT_EQ(runtimeStats().spareCarriersStarted, 3U);
      gate.open();
    });
    inParallel(10, [&](int) { gate.wait(); });
  });
}

TEST(SpareCarriers, StandInForAComputationThatCannotBePreempted) {
  const int count = carriers() + 2;
  std::atomic<int> running = 0;
  inParallel(count, [&](int) {
    const NoParking holdsCarrier;
    for (++running; running < count;) {
    }
  });
  EXPECT_GE(runtimeStats().spareCarriersStarted, 2U);
}

TEST(SpareCarriers, LetAWaiterForAStandardMutexBlockWhileItsHolderIsParked) {
  std::mutex mutex;
  int sum = 0;
  inParallel(carriers() + 5, [&](int) {
    const std::lock_guard held(mutex);
    const int before = sum;
    this_thread::sleepFor(1ms);
    sum = before + 1;
  });
  EXPECT_EQ(sum, carriers() + 5);
}

TEST(SpareCarriers, StayForAThreadThatIsPinnedToThem) {
  inFreshProcess([] {
    configure({.carriers = 1});
    KernelGate gate;
    const auto blocked = startVirtual([&] { gate.wait(); });
    awaitState([&] { return gate.waiting == 1; });
    auto tenant = newVirtualThreadPool({.weight = 1});
    const auto body = [&] {
      const Pinned here;
      const int spare = osThreadId();
      gate.open();
      blocked.join();
      for (int i = 0; i < 20; ++i) this_thread::sleepFor(1ms);
      awaitSpares(1);  // One that was slow to start gets another to stand in for it.
      EXPECT_NE(spare, runtimeStats().carrierLoads.front().osThread);
      EXPECT_EQ(osThreadId(), spare);
    };
    tenant.submit(body).get();
    awaitSpares(0);
  });
}

// With a spare in service, the monitor finds a carrier blocked a tick before it finds it stuck.
TEST(SpareCarriers, HearOfSocketsInTheSetOfACarrierThatBlocksWhileTheyAreIdle) {
  inFreshProcess([] {
    configure({.carriers = 1});
    KernelGate first;
    KernelGate second;
    Connection pair;
    const auto blocked = startVirtual([&] {
      const Pinned here;
      first.wait();
      this_thread::sleepFor(10ms);
      second.wait();
    });
    awaitState([&] { return first.waiting == 1; });
    const auto reader = startVirtual([&] {
      const Pinned keepsTheSpare;
      EXPECT_EQ(readSome(pair.far), "x");
    });
    awaitParked(reader);
    first.open();
    awaitState([&] { return second.waiting == 1; });
    this_thread::sleepFor(20ms);  // Lets the ticks end.
    pair.near.writeAll("x");
    reader.join();
    second.open();
    blocked.join();
  });
}

// Only the ticks can preempt a thread for one that is pinned behind it, or report that it waits.
void expectStallBehindWakerThatWasBlocked(const ExecutorOptions& options) {
  configure({.carriers = 2});
  setStallHandler([](const Stall&) {});
  auto executor = newVirtualThreadPool(options);
  KernelGate first;
  KernelGate second;
  Latch woken(1);
  const auto waker = startVirtual([&] {
    const Pinned here;
    const int carrier = osThreadId();
    for (std::atomic<int> landedOn = 0; landedOn != carrier;) {
      landedOn = 0;
      executor.submit([&landedOn, &woken, carrier] {
        const Pinned there;
        if ((landedOn = osThreadId()) == carrier) woken.wait();
      });
      while (landedOn == 0) this_thread::yield();
    }
    this_thread::sleepFor(1ms);
    first.wait();
    woken.countDown();
    second.wait();
  });
  awaitState([&] { return first.waiting == 1; });
  this_thread::sleepFor(20ms);  // Lets the ticks end.
  first.open();
  while (runtimeStats().stalls == 0) this_thread::sleepFor(1ms);
  second.open();
  waker.join();
}

TEST(BlockedCarrier, IsWatchedAgainOnceItWakesAThreadThatIsPinnedToIt) {
  inFreshProcess([] { expectStallBehindWakerThatWasBlocked({}); });
}

TEST(BlockedCarrier, IsWatchedAgainOnceItWakesATenantsThreadThatIsPinnedToIt) {
  inFreshProcess([] { expectStallBehindWakerThatWasBlocked({.weight = 1}); });
}

TEST(BlockedCarrier, UsesUpItsTasksCpuQuotaWhileTheOthersAreIdle) {
  inFreshProcess([] {
    configure({.carriers = 2});
    auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 30ms});
    KernelGate gate;
    std::stop_token stop;
    auto task = tenant.submit([&] {
      stop = this_thread::stopToken();
      gate.wait();
    });
    awaitState([&] { return gate.waiting == 1; });
    awaitState([&] { return stop.stop_requested(); });
    gate.open();
    task.get();
  });
}

TEST(SpareCarriers, StandInDuringWaitsOnAProcessSharedCondition) {
  struct Shared {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int turn;
  };
  auto& shared = *static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t forMutex;
  pthread_mutexattr_init(&forMutex);
  pthread_mutexattr_setpshared(&forMutex, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&shared.mutex, &forMutex);
  pthread_condattr_t forCondition;
  pthread_condattr_init(&forCondition);
  pthread_condattr_setpshared(&forCondition, PTHREAD_PROCESS_SHARED);
  pthread_cond_init(&shared.changed, &forCondition);

  const int count = carriers() + 3;
  inParallel(count, [&](int index) {
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(pthread_mutex_lock(&shared.mutex), 0);
      while (shared.turn % count != count - 1 - index)
        EXPECT_EQ(pthread_cond_wait(&shared.changed, &shared.mutex), 0);
      this_thread::sleepFor(100us);
      ++shared.turn;
      pthread_cond_broadcast(&shared.changed);
      EXPECT_EQ(pthread_mutex_unlock(&shared.mutex), 0);
    }
  });
  EXPECT_EQ(shared.turn, 3 * count);
  pthread_cond_destroy(&shared.changed);
  pthread_mutex_destroy(&shared.mutex);
  munmap(&shared, sizeof shared);
}

TEST(SpareCarriers, StopBeforeStaticsAreDestroyed) {
  expectExit(0, "stopped", [] {
    configure({.carriers = 1});
    static std::atomic<long> steps = 0;
    static KernelGate gate;
    static const OnDestruction last([] {
      const long before = steps;
      spinFor(20ms);
      std::cerr << (steps == before ? "stopped" : "running");
    });
    const auto blocked = startVirtual([] { gate.wait(); });
    awaitState([] { return gate.waiting == 1; });
    startVirtual([] {
      const Pinned onTheSpare;
      for (;; ++steps) this_thread::yield();
    });
    awaitState([] { return steps > 0; });
    gate.open();
    blocked.join();
  });
}

}  // namespace
}  // namespace weft::test
