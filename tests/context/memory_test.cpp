// What thread contexts take from the allocator and the kernel, and that they give it back.

#include <malloc.h>
#include <resolv.h>

#include <cstring>

#include "modules.hpp"
#include "support/harness.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

std::size_t jemallocFigure(const char* name) {
  std::uint64_t value = 1;
  std::size_t size = sizeof value;
  jemallocControl()("epoch", nullptr, nullptr, &value, size);
  EXPECT_EQ(jemallocControl()(name, &value, &size, nullptr, 0), 0);
  return value;
}

std::size_t tcmallocFigure(const char* name) {
  std::size_t value = 0;
  EXPECT_TRUE(tcmallocProperty()(name, &value));
  return value;
}

// With what lies in the caches of threads.
std::size_t allocatedBytes() {
  if (jemallocControl()) return jemallocFigure("stats.allocated");
  if (!tcmallocProperty()) return mallinfo2().uordblks;
  return tcmallocFigure("generic.current_allocated_bytes") +
         tcmallocFigure("tcmalloc.current_total_thread_cache_bytes");
}

TEST(Memory, StaysFlatWhileShortThreadsUseMallocAVariableAndAKey) {
  if (sanitized) GTEST_SKIP() << "a sanitizer holds freed memory back";
  inFreshProcess([] {
    static pthread_key_t key;
    pthread_key_create(&key, free);
    // With an allocator in the program each thread sets up a cache, which is slow, and large if it
    // leaks.
    const int batches = allocatorIsInProgram() ? 100 : 1000;
    const auto run = [batches] {
      for (int batch = 0; batch < batches; ++batch) {
        inParallel(100, [](int index) {
          thread_local std::string text;
          text.assign(200, 'x');
          pthread_setspecific(key, malloc(100));
          if (index % 10 == 0) this_thread::yield();
        });
      }
    };
    // Each carrier's stacks and caches add to it once, whenever that carrier first gets work. A
    // leak of 16 bytes a thread would in every round.
    bool grew = true;
    for (int round = 0; grew && round < 20; ++round) {
      const auto before = footprintBytes();
      onVirtual(run);
      grew = round == 0 || footprintBytes() > before + (1 << 20);
    }
    EXPECT_FALSE(grew);
  });
}

TEST(Memory, OfLibcOfLateModulesAndOfTheAllocatorsCachesComesBack) {
  if (sanitized) GTEST_SKIP() << "a sanitizer holds freed memory back";
  SKIP_WITHOUT_LOADER();
  inFreshProcess([] {
    const LateModule module("dynamic");
    const std::size_t cachedStacks = 16 * runtimeStats().carriers;
    const auto burstAndRest = [&] {
      Latch all(1000);
      inParallel(1000, [&](int) {
        EXPECT_NE(strerror(-2), strsignal(-2));
        EXPECT_EQ(dlsym(RTLD_DEFAULT, "noSuchSymbol"), nullptr);
        EXPECT_EQ(res_init(), 0);
        module.number() = 1;
        all.countDown();
        all.wait();
      });
      while (runtimeStats().stackBytesResident > (cachedStacks + 8) * (64 << 10))
        this_thread::sleepFor(20ms);
    };
    burstAndRest();
    // The stacks that carriers keep have a cache each. A thousand more would be ten times this.
    const bool keepsCaches = jemallocControl() || tcmallocProperty();
    const std::size_t slack = keepsCaches ? cachedStacks * 60'000 : 100'000;
    // Spare carriers and malloc's arenas add to it once. A leak would in every round.
    for (bool grew = true; grew;) {
      const std::size_t before = allocatedBytes();
      burstAndRest();
      burstAndRest();
      grew = allocatedBytes() > before + slack;
    }
  });
}

TEST(Memory, AnAllocatorsCacheServesTheNextThreadOnItsStack) {
  if (!jemallocControl() || allocatorIsInProgram()) GTEST_SKIP() << "needs libjemalloc.so";
  const auto allocate = [] {
    void* volatile block = malloc(1000);
    free(block);
    return jemallocFigure("thread.allocated");
  };
  std::size_t most = 0;
  for (int i = 0; i < 1000; ++i) most = std::max(most, async(allocate).get());
  EXPECT_GT(most, 10'000U);
}

// Blocks this large take the allocator's locks.
TEST(Memory, CanBeAllocatedWithoutPauseByMoreThreadsThanCarriers) {
  std::atomic<int> failures = 0;
  const auto end = Clock::now() + 300ms;
  inParallel(16, [&](int index) {
    for (std::size_t size = index; Clock::now() < end; size = (size * 7 + 12'345) % 200'000) {
      void* volatile block = std::malloc(40'000 + size);
      failures += block == nullptr;
      std::free(block);
    }
  });
  EXPECT_EQ(failures, 0);
}

}  // namespace
}  // namespace weft::test
