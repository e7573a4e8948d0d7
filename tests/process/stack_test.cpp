#include <alloca.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>

#include "support/kernel_refusals.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

[[gnu::noinline]] int recurse(int depth) {
  std::array<volatile char, 512> frame{};
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

[[gnu::noinline]] void oneHugeFrame() {
  std::array<volatile char, 2400 << 10> frame;
  frame[0] = 1;
  asm volatile("" : : "r"(frame.data()) : "memory");
}

// Threads that stay parked until it is destroyed. Each has `liveBytes` of its stack in use, which
// no trimming can take.
class Crowd {
 public:
  explicit Crowd(
      int count, std::size_t liveBytes = 1, const std::function<void()>& first = [] {})
      : arrived_(count), left_(count) {
    for (int i = 0; i < count; ++i) {
      startVirtual([this, liveBytes, &first] {
        auto* live = static_cast<volatile char*>(alloca(liveBytes));
        for (std::size_t at = 0; at < liveBytes; at += 1024) live[at] = 1;
        first();
        arrived_.countDown();
        gate_.wait();
        left_.countDown();
      });
    }
    arrived_.wait();
  }
  ~Crowd() {
    gate_.countDown();
    left_.wait();
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;

 private:
  Latch arrived_;
  Latch gate_{1};
  Latch left_;
};

// Apart from what malloc keeps of freed memory, which depends on how many of its arenas were used.
void awaitFootprintOf(long bytes) {
  for (; footprintBytes() > bytes; this_thread::sleepFor(20ms)) malloc_trim(0);
}

enum class Kernel { asItIs, withoutMarkers };

class Stacks : public testing::TestWithParam<Kernel> {
 protected:
  static void prepare() {
    if (GetParam() == Kernel::asItIs) return;
    refuseGuardMarkers(EINVAL);
    ASSERT_EQ(runtimeStats().guardScheme, GuardScheme::mprotect);
  }
};

INSTANTIATE_TEST_SUITE_P(, Stacks, testing::Values(Kernel::asItIs, Kernel::withoutMarkers),
                         [](const auto& test) {
                           return test.index == 0 ? "AsItIs" : "WithoutMarkers";
                         });

TEST_P(Stacks, EndlessRecursionEndsTheProcessWithTheThreadsName) {
  expectDeath(SIGSEGV, "\"deep\" overflowed its stack of 64 KiB", [] {
    prepare();
    startVirtual({.name = "deep", .stackSize = 64 << 10}, [] { recurse(-1); }).join();
  });
}

// Unprobed, its first byte would be in the stack of the neighbour next but one.
TEST_P(Stacks, SoDoesOneFrameLargerThanTheGuard) {
  expectDeath(SIGSEGV, "\"wide\" overflowed its stack of 1024 KiB", [] {
    prepare();
    const Crowd neighbours(40);
    startVirtual("wide", oneHugeFrame).join();
  });
}

TEST_P(Stacks, AThreadIsStillGuardedAfterAHundredThousandOthersHaveParked) {
  expectDeath(SIGSEGV, "\"first\" overflowed", [] {
    prepare();
    Latch gate(1);
    const auto first = startVirtual("first", [&] {
      gate.wait();
      recurse(-1);
    });
    awaitParked(first);
    const Crowd others(largeCrowd(100'000));
    gate.countDown();
    first.join();
  });
}

bool faultsWithinAStackBelow(const void* frame) {
  // The frame is within 16 KiB of the top, so this address is in the guard.
  const auto* top = static_cast<const char*>(frame);
  return syscall(SYS_faccessat, -1, top - (1 << 20) - 16384, 0) == -1 && errno == EFAULT;
}

long mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_P(Stacks, EveryThreadIsGuardedEachTimeItRunsAndMappingsStayBounded) {
  inFreshProcess([] {
    prepare();
    constexpr int count = crowd(24'000);  // Their guards would take 48,000 mappings.
    Barrier together(count);
    std::atomic<int> unguarded = 0;
    Latch resting(count - 1);
    Latch counted(1);
    inParallel(count, [&](int index) {
      if (!faultsWithinAStackBelow(__builtin_frame_address(0))) ++unguarded;
      together.arriveAndWait();
      if (!faultsWithinAStackBelow(__builtin_frame_address(0))) ++unguarded;
      if (index != 0) return resting.countDown(), counted.wait();
      // The list is not read in one piece, so guards that moved meanwhile would count twice.
      resting.wait();
      if (long limit = 0; std::ifstream("/proc/sys/vm/max_map_count") >> limit) {
        EXPECT_LT(mappings(), limit * 6 / 10);
      }
      counted.countDown();
    });
    EXPECT_EQ(unguarded, 0);
  });
}

TEST_P(Stacks, MemoryComesBackAfterABurstOfDeepStacks) {
  SKIP_IF_SANITIZED();
  inFreshProcess([] {
    prepare();
    constexpr long slack = 24 << 20;
    onVirtual([] {});
    const long before = footprintBytes();
    Latch end(1);
    {
      // Some stay, scattered over the slabs, so that those cannot just be unmapped.
      std::atomic<int> count = 0;
      const Crowd burst(1000, 160 << 10, [&] {
        if (++count % 40 == 0) startVirtual([&] { end.wait(); });
      });
      EXPECT_GT(footprintBytes(), before + (125 << 20));
    }
    awaitFootprintOf(before + slack);
    end.countDown();
    simulated(TestClock::settle);
  });
}

TEST(StackMemory, ComesBackWhenThreadsStartOnOneCarrierAndEndOnAnother) {
  SKIP_IF_SANITIZED();
  inFreshProcess([] {
    onVirtual([] {});
    const long before = footprintBytes();
    do {
      onVirtual([] { const Crowd crowd(largeCrowd(50'000)); });
    } while (runtimeStats().carriers > 1 && runtimeStats().migrations == 0);
    awaitFootprintOf(before + (32 << 20));
  });
}

TEST(StackMemory, QueuedTasksOwnNone) {
  inFreshProcess([] {
    const int tasks = sanitized ? 2000 : largeCrowd(1'000'000);
    Latch gate(1);
    Latch running(100);
    std::atomic<int> started = 0;
    auto pool = newVirtualThreadPool({.maxRunning = 100});
    const long before = footprintBytes();
    for (int i = 0; i < tasks; ++i) {
      pool.submit([&] {
        ++started;
        running.countDown();
        gate.wait();
      });
    }
    running.wait();
    EXPECT_EQ(started, 100);
    EXPECT_EQ(pool.stats().queued, tasks - 100U);
    if (!sanitized) {
      EXPECT_LT((footprintBytes() - before) / tasks, 1000) << "a stack takes over 4,096";
    }
    gate.countDown();
  });
}

TEST_P(Stacks, WithNoAddressSpaceLeftOnlyTheNewThreadFails) {
  SKIP_IF_SANITIZED();
  inFreshProcess([] {
    configure({.maxSpareCarriers = 0});  // An OS thread cannot start without memory.
    prepare();
    ErrorLog log;
    auto pool = newVirtualThreadPool({.maxRunning = 1});
    std::optional<Crowd> earlier(std::in_place, 1000);

    // Threads that fail may wait meanwhile, also for one that sleeps. Their starters get stacks
    // before the limit, after which other carriers' caches may hold all that are left.
    Mutex mutex;
    std::atomic<int> destroyed = 0;
    Latch limited(1);
    std::vector<VirtualThread> starters(10);
    for (VirtualThread& starter : starters) {
      starter = startVirtual([&] {
        limited.wait();
        auto wait = [&] {
          const std::lock_guard held(mutex);
          this_thread::sleepFor(1ms);
          destroyed += this_thread::isVirtual() ? 1 : 0;
        };
        auto future = async({.stackSize = 512 << 20}, [capture = OnDestruction(wait)] {});
        EXPECT_THROW(future.get(), std::system_error);
      });
      awaitParked(starter);
    }
    awaitOtherOsThreadsAsleep();
    const rlimit limit{static_cast<rlim_t>(statusField("VmSize:") + 20'000) << 10, RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);

    auto tooBig = async({.name = "big", .stackSize = 512 << 20}, [] { ADD_FAILURE(); });
    EXPECT_TRUE(contains(messageOf<std::system_error>([&] { tooBig.get(); }),
                         "stack of 524288 KiB for virtual thread \"big\""));
    limited.countDown();
    for (const VirtualThread& starter : starters) starter.join();
    EXPECT_EQ(destroyed, 10);

    Latch gate(1);
    std::vector<VirtualThread> fillers;
    while (log.entries().empty()) {
      const auto& filler = fillers.emplace_back(startVirtual([&] { gate.wait(); }));
      awaitState([&] { return filler.state() != ThreadState::runnable; });
    }
    EXPECT_TRUE(contains(log.entries()[0], "no room for a guarded stack"));
    pool.submit([] {})
        .wait();  // It may find a cached stack, or fail; its place is free either way.
    gate.countDown();
    for (const auto& filler : fillers) filler.join();
    earlier.reset();
    EXPECT_EQ(pool.submit([] { return 1; }).get(), 1);
  });
}

TEST(StackGuards, AKernelThatIgnoresTheAdviceIsFoundOut) {
  expectDeath(SIGSEGV, "\"deep\" overflowed", [] {
    refuseGuardMarkers(0);
    ASSERT_EQ(runtimeStats().guardScheme, GuardScheme::mprotect);
    startVirtual("deep", [] { recurse(-1); }).join();
  });
}

TEST(StackGuards, AKernelThatRefusesMarkersLaterOnStillGetsGuards) {
  expectDeath(SIGSEGV, "\"deep\" overflowed", [] {
    const Crowd earlier(10);
    refuseGuardMarkers(EINVAL);  // As after mlockall.
    startVirtual({.name = "deep", .stackSize = 128 << 10}, [] { recurse(-1); }).join();
  });
}

void touchForbiddenPage() {
  void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<volatile char*>(page) = 1;
}

TEST(StackGuards, OtherFaultsGoToTheHandlerThatWasThereBefore) {
  expectExit(42, "", [] {
    std::signal(SIGSEGV, [](int) { _exit(42); });
    onVirtual(touchForbiddenPage);
  });
}

TEST(StackGuards, OrEndTheProcessAsUsual) {
  expectDeath(SIGSEGV, "^$", [] {
    std::signal(SIGSEGV, SIG_DFL);
    onVirtual(touchForbiddenPage);
  });
}

}  // namespace
}  // namespace weft::test
