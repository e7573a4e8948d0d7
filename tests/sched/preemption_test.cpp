// Code that never waits holds up no other thread.

#include <link.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>
#include <mutex>

#include "sched/src/base/kernel.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

class Preemption : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "a sanitizer turns preemption off";
  }

  static int moreThanTheCarriers() { return 2 * static_cast<int>(runtimeStats().carriers) + 1; }
};

/// Threads that compute, without calling anything, while this lives.
class Computing {
 public:
  explicit Computing(
      int count, const std::function<void()>& step = [] {}) {
    for (int i = 0; i < count; ++i) {
      threads_.push_back(startVirtual("computing", [this, step] {
        for (++started_; !done_.load(std::memory_order_relaxed);) step();
      }));
    }
    while (started_ < count) this_thread::sleepFor(1ms);
  }

  ~Computing() {
    done_ = true;
    for (const VirtualThread& thread : threads_) thread.join();
  }

 private:
  std::atomic<int> started_ = 0;
  std::atomic<bool> done_ = false;
  std::vector<VirtualThread> threads_;
};

std::chrono::nanoseconds cpuOf(std::string_view executor) {
  const auto all = runtimeStats().executors;
  return std::ranges::find(all, executor, &ExecutorLoad::name)->cpu;
}

void awaitPreemptions(std::uint64_t count) {
  const std::uint64_t goal = runtimeStats().preemptions + count;
  while (runtimeStats().preemptions < goal) this_thread::sleepFor(2ms);
}

TEST_F(Preemption, LetsASleeperRunBesideEndlessLoopsWithNoFurtherOsThread) {
  inFreshProcess([] {
    configure({.maxSpareCarriers = 0});
    const Computing hogs(moreThanTheCarriers());
    onVirtual([] {
      for (int i = 0; i < 10; ++i) this_thread::sleepFor(1ms);
    });
    EXPECT_GT(runtimeStats().preemptions, 0U);
  });
}

TEST_F(Preemption, LeavesALoneComputationAlone) {
  inFreshProcess([] {
    onVirtual([] { spinFor(50ms); });
    EXPECT_EQ(runtimeStats().preemptions, 0U);
  });
}

TEST_F(Preemption, PutsThreadsThatWakeBeforeThoseThatComputeWithoutStarvingThose) {
  inFreshProcess([] {
    configure({.carriers = 1, .maxSpareCarriers = 0});
    std::atomic<long> steps = 0;
    const Computing hogs(30, [&] { steps.fetch_add(1, std::memory_order_relaxed); });
    awaitPreemptions(30);
    onVirtual([] {
      // Any one sleep may be long, since the hogs go on while the timers' thread has no CPU.
      std::uint64_t shortSleeps = 0;
      for (int i = 0; i < 20; ++i) {
        const std::uint64_t before = runtimeStats().preemptions;
        this_thread::sleepFor(100us);
        if (runtimeStats().preemptions - before < 15) ++shortSleeps;  // In one queue it is 30.
      }
      EXPECT_GE(shortSleeps, 5U);
    });
    const long before = steps;
    inParallel(2, [&](int) {
      while (steps < before + 1'000'000) this_thread::yield();
    });
  });
}

TEST_F(Preemption, EndsTheWaitForASpinLockAroundALogLine) {
  std::ofstream log("/dev/null");
  std::atomic_flag locked;
  int lines = 0;
  inParallel(moreThanTheCarriers(), [&](int index) {
    for (int i = 0; i < 3; ++i) {
      while (locked.test_and_set()) {
      }
      log << "line " << index << std::endl;
      this_thread::sleepFor(100us);
      ++lines;
      locked.clear();
    }
  });
  EXPECT_EQ(lines, 3 * moreThanTheCarriers());
}

TEST_F(Preemption, EndsLoopsOnTryLockAndOnAFlagUnderAMutex) {
  std::mutex tried;
  std::mutex guard;
  bool flag = false;
  Latch holding(1);
  const auto holder = startVirtual([&] {
    const std::lock_guard held(tried);
    holding.countDown();
    this_thread::sleepFor(5ms);
    const std::lock_guard setting(guard);
    flag = true;
  });
  holding.wait();
  inParallel(2 * moreThanTheCarriers(), [&](int index) {
    if (index % 2 == 0) {
      while (!tried.try_lock()) {
      }
      tried.unlock();
    } else {
      for (bool set = false; !set;) {
        const std::lock_guard held(guard);
        set = flag;
      }
    }
  });
  holder.join();
  EXPECT_TRUE(flag);
}

#if defined(__x86_64__)
// Fills registers with `seed`, spins until `done`, and gives what they hold then.
[[gnu::target("avx512f")]] bool keepsAvx512Registers(long seed, const std::atomic<bool>& done) {
  alignas(64) std::array<long, 16> out{};
  long mask = 0;
  asm volatile(
      "vpbroadcastq %[seed], %%zmm31; vpbroadcastq %[seed], %%zmm3; kmovw %k[seed], %%k5\n"
      "1: cmpb $0, %[done]; je 1b\n"
      "vmovdqa64 %%zmm31, (%[out]); vmovdqa64 %%zmm3, 64(%[out]); kmovw %%k5, %k[mask]"
      : [mask] "=r"(mask)
      : [seed] "r"(seed), [done] "m"(done), [out] "r"(out.data())
      : "xmm3", "xmm31", "k5", "cc", "memory");
  return mask == seed && std::ranges::count(out, seed) == 16;
}

// The same for the x87 stack, the red zone and the direction flag.
bool keepsOlderState(long seed, const std::atomic<bool>& done) {
  long fromX87 = seed;
  long fromRedZone = 0;
  long flags = 0;
  asm volatile(
      "fildq %[x87]; lea -256(%%rsp), %%rsp; mov %[seed], -120(%%rsp); std\n"
      "1: cmpb $0, (%[done]); je 1b\n"
      "mov -120(%%rsp), %[red]; pushf; pop %[flags]; cld; lea 256(%%rsp), %%rsp; fistpq %[x87]"
      : [x87] "+m"(fromX87), [red] "=&r"(fromRedZone), [flags] "=&r"(flags)
      : [seed] "r"(seed), [done] "r"(&done)
      : "st(7)", "cc", "memory");
  return fromX87 == seed && fromRedZone == seed && (flags & 0x400) != 0;
}

TEST_F(Preemption, KeepsEveryRegister) {
  std::atomic<bool> done = false;
  const std::jthread stopper([&] {
    awaitPreemptions(8 * moreThanTheCarriers());
    done = true;
  });
  inParallel(2 * moreThanTheCarriers(), [&](int index) {
    const int rounding = index % 3 == 0 ? FE_UPWARD : FE_DOWNWARD;
    std::fesetround(rounding);
    errno = index;
    const bool wide = index % 2 == 0 && __builtin_cpu_supports("avx512f");
    EXPECT_TRUE(wide ? keepsAvx512Registers(index + 1, done) : keepsOlderState(index + 1, done));
    EXPECT_EQ(errno, index);
    EXPECT_EQ(std::fegetround(), rounding);
  });
}
#endif

TEST_F(Preemption, InterruptsNoSystemCall) {
  if (std::getenv("WEFT_TEST_PREEMPT_NS")) GTEST_SKIP() << "that mode does";
  inFreshProcess([] {
    configure({.maxSpareCarriers = 0});
    std::atomic<int> interrupted = 0;
    const Computing callers(moreThanTheCarriers(), [&] {
      const timespec brief{0, 1000};
      interrupted += detail::systemCall(SYS_ppoll, nullptr, 0, &brief, nullptr, 8) == -EINTR;
      spinFor(100us);
    });
    awaitPreemptions(60);
    EXPECT_EQ(interrupted, 0);
  });
}

TEST_F(Preemption, LeavesTheProgramsProfilersAndTheirHandlersAlone) {
  inFreshProcess([] {
    static std::atomic<int> ticks = 0;
    static std::atomic<int> moved = 0;
    for (const auto& [timer, signal] :
         {std::pair(ITIMER_PROF, SIGPROF), {ITIMER_VIRTUAL, SIGVTALRM}}) {
      std::signal(signal, [](int) {
        const int carrier = osThreadId();
        if (++ticks % 8 == 0) spinFor(10ms);
        moved += carrier != osThreadId();
      });
      const itimerval often{{0, 4000}, {0, 4000}};
      setitimer(timer, &often, nullptr);
    }
    const Computing hogs(moreThanTheCarriers());
    awaitPreemptions(30);
    while (ticks < 40) this_thread::sleepFor(2ms);
    EXPECT_EQ(moved, 0);
  });
}

TEST_F(Preemption, KeepsAThreadsOwnSignalMaskAndItsPendingSigpipe) {
  const Computing hogs(moreThanTheCarriers());
  onVirtual([] {
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, nullptr);
    raise(SIGPIPE);
    for (auto last = std::chrono::steady_clock::now();;) {
      const auto now = std::chrono::steady_clock::now();
      if (now - std::exchange(last, now) > 3ms) break;  // Most likely it has been switched out.
    }
    const timespec atOnce{};
    EXPECT_EQ(sigtimedwait(&pipe, nullptr, &atOnce), SIGPIPE);
  });
}

TEST_F(Preemption, IsOffUnderNoParkingAndUnderTheTestClock) {
  inFreshProcess([] {
    configure({.carriers = 1, .maxSpareCarriers = 0});
    std::atomic<bool> ran;
    const auto othersStayOut = [&] {
      ran = false;
      auto other = startVirtual([&] { ran = true; });
      const bool ranAtOnce = ran;
      spinFor(30ms);
      EXPECT_EQ(ran, ranAtOnce);
      return other;
    };
    onVirtual([&] {
      const auto other = [&] {
        const NoParking holdsCarrier;
        return othersStayOut();
      }();
      other.join();
    });
    const std::uint64_t before = runtimeStats().preemptions;
    simulated([&] { othersStayOut().join(); });
    EXPECT_EQ(runtimeStats().preemptions, before);
  });
}

TEST_F(Preemption, KeepsAPinnedThreadOnItsCarrier) {
  // These still wait if each pinned thread gets a spare, as it may when gdb stops the carriers.
  const Computing hogs(moreThanTheCarriers());
  std::atomic<bool> done = false;
  const std::jthread stopper([&] {
    awaitPreemptions(40);
    done = true;
  });
  inParallel(moreThanTheCarriers(), [&](int) {
    const Pinned here;
    int moves = 0;
    for (const int carrier = osThreadId(); !done;) moves += osThreadId() != carrier;
    EXPECT_EQ(moves, 0);
  });
}

[[gnu::noinline]] void computeForDump(const std::atomic<bool>& done) {
  while (!done) {
  }
}

// Returns once `body` has run past the tenant's quota.
Future<void> startRunaway(Executor& tenant, const std::function<void()>& body) {
  auto task = tenant.submit(body);
  while (runtimeStats().threadsPastQuota == 0) this_thread::sleepFor(1ms);
  return task;
}

TEST_F(Preemption, ATaskThatIgnoresItsQuotaYieldsToAllOthersAndIsShown) {
  inFreshProcess([] {
    configure({.carriers = 1});
    auto tenant = newVirtualThreadPool({.name = "tenant", .weight = 100, .cpuQuota = 5ms});
    std::atomic<bool> done = false;
    auto runaway = startRunaway(tenant, [&] { computeForDump(done); });

    EXPECT_TRUE(contains(metricsText(), "weft_threads_past_quota 1"));
    {
      const Computing other(1);
      // A thread that is switched out just as it is sampled has no stack in that dump.
      std::string dump;
      awaitState([&] {
        dump = threadDump();
        return bool{contains(dump, "computeForDump")};
      });
      EXPECT_TRUE(contains(dump, "past its quota"));

      // A turn lasts long when the machine takes the carrier's CPU away, so one period must do.
      bool yielded = false;
      for (int period = 0; period < 40 && !yielded; ++period) {
        const auto began = std::chrono::steady_clock::now();
        const auto before = cpuOf("tenant");
        this_thread::sleepFor(500ms);
        yielded = cpuOf("tenant") - before < (std::chrono::steady_clock::now() - began) / 3;
      }
      EXPECT_TRUE(yielded);
    }
    done = true;
    runaway.wait();
    while (runtimeStats().threadsPastQuota != 0) this_thread::sleepFor(1ms);
  });
}

TEST_F(Preemption, ATaskPastItsQuotaStillRunsForThoseThatNeedIt) {
  inFreshProcess([] {
    configure({.carriers = 1});
    auto tenant = newVirtualThreadPool({.weight = 1, .cpuQuota = 5ms});
    for (const bool blocks : {false, true}) {
      std::atomic<bool> needed = false;
      std::atomic<std::uint32_t> done = 0;
      auto runaway = startRunaway(tenant, [&] {
        computeForDump(needed);
        done = 1;
        detail::futexWake(&done);
      });

      onVirtual([&] {
        for (needed = true; done == 0;) {
          if (blocks) detail::futexWait(done, 0);
        }
      });
      runaway.wait();
      while (runtimeStats().threadsPastQuota != 0) this_thread::sleepFor(1ms);
      EXPECT_EQ(done, 1U);
    }
  });
}

// The waiters block their carriers, as they do for a lock inside libc.
TEST_F(Preemption, LetsAHolderFinishWhoseWaitersOutnumberTheSpares) {
  for (const bool ofTenant : {false, true}) {
    inFreshProcess([ofTenant] {
      configure({.carriers = 1, .maxSpareCarriers = 6});
      setStallHandler([](const Stall&) {});
      std::atomic<std::uint32_t> locked = 0;
      auto pool = newVirtualThreadPool({.weight = ofTenant ? std::optional(1U) : std::nullopt});
      auto holder = pool.submit([&] {
        locked = 1;
        for (const auto end = Clock::now() + 300ms; Clock::now() < end;) spinFor(100us);
        locked = 0;
        detail::futexWake(&locked, INT32_MAX);
      });
      awaitState([&] { return locked == 1 || holder.ready(); });
      inParallel(50, [&](int) {
        while (locked == 1) detail::futexWait(locked, 1);
      });
      holder.get();
      EXPECT_EQ(locked, 0U);
    });
  }
}

TEST_F(Preemption, IsDeclinedUnderTheLoadersLockAndInAHandlerWithTheUsualMask) {
  inFreshProcess([] {
    configure({.carriers = 1, .maxSpareCarriers = 0});
    static std::atomic<long> steps = 0;
    static constexpr auto expectToRunAlone = [] {
      const long before = steps;
      spinFor(30ms);
      EXPECT_EQ(steps, before);
    };
    struct sigaction action {};
    action.sa_flags = SA_NODEFER;
    action.sa_handler = [](int) { expectToRunAlone(); };
    sigaction(SIGTRAP, &action, nullptr);
    const Computing other(1, [] { ++steps; });
    onVirtual([] {
      dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return expectToRunAlone(), 1; },
                      nullptr);
      raise(SIGTRAP);
    });
  });
}

TEST_F(Preemption, GivesTenantsTheirSharesWithoutCheckpoints) {
  inFreshProcess([] {
    configure({.carriers = 1});
    std::atomic<bool> done = false;
    auto light = newVirtualThreadPool({.name = "light", .weight = 1});
    auto heavy = newVirtualThreadPool({.name = "heavy", .weight = 3});
    for (int i = 0; i < 8; ++i) light.submit([&] { computeForDump(done); });
    heavy.submit([&] { computeForDump(done); });
    const auto lightBefore = cpuOf("light");
    const auto heavyBefore = cpuOf("heavy");
    const auto ratio = [&] {
      return 1.0 * (cpuOf("heavy") - heavyBefore) / (cpuOf("light") - lightBefore);
    };
    // A turn in which the carrier loses its CPU upsets the ratio, until the other has caught up.
    awaitPreemptions(60);
    while (!(std::abs(ratio() - 3) < 0.5)) awaitPreemptions(1);
    done = true;
  });
}

TEST_F(Preemption, LetsStaticsBeDestroyedWhileAThreadComputes) {
  expectExit(0, "destroyed", [] {
    static const OnDestruction last([] { std::cerr << "destroyed"; });
    static std::atomic<bool> begun = false;
    startVirtual([] {
      for (;;) begun = true;
    });
    awaitState([] { return begun.load(); });
  });
}

}  // namespace
}  // namespace weft::test
