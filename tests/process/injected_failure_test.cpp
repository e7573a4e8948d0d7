// Each failure gives an error or a fallback, and never a hang or a lost task.

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "support/kernel_refusals.hpp"

namespace {

// The allocation that finds this at one fails, on whichever thread.
constinit std::atomic<long> allocationsUntilFailure{0};

}  // namespace

void* operator new(std::size_t size) {
  const bool fails =
      allocationsUntilFailure.load() > 0 && allocationsUntilFailure.fetch_sub(1) == 1;
  void* memory = fails ? nullptr : std::malloc(size);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void operator delete(void* memory) noexcept { std::free(memory); }

void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace weft::test {
namespace {

const std::string longName(40, 'n');

// Fails the first allocation, then the second, and so on until `body` needs no more.
void failEachAllocationOf(const std::function<void()>& body) {
  inFreshProcess([&] {
    setErrorHandler([](std::string_view, const std::exception_ptr&) {});
    long failures = 0;
    for (bool injected = true; injected; ++failures) {
      allocationsUntilFailure = failures + 1;
      try {
        onVirtual(body);
      } catch (const std::bad_alloc&) {
        // That is the clear error.
      } catch (const std::system_error& error) {
        EXPECT_EQ(error.code(), std::errc::not_enough_memory) << error.what();
      }
      injected = allocationsUntilFailure.exchange(0) <= 0;
    }
    EXPECT_GT(failures, 3);
    onVirtual(body);
    awaitState([] { return runtimeStats().threadsWaiting == 0; });
  });
}

// Too large for the caches of task memory.
auto large(int value) {
  return [value, padding = std::array<char, 1000>()] { return value + padding[0]; };
}

void check(bool holds) {
  if (!holds) std::abort();
}

TEST(AllocationFailure, InThreadsScopesAndCombinators) {
  failEachAllocationOf([] {
    Scope scope(1h);
    auto first = scope.fork(large(1));
    auto second = async(longName, large(2)).then([](int value) { return 2 * value; });
    scope.join();
    check(first.get() + second.get() + blocking(large(3)) == 8);
  });
}

TEST(AllocationFailure, InExecutorsAndTenants) {
  failEachAllocationOf([] {
    auto pool =
        newVirtualThreadPool({.name = longName, .maxRunning = 1, .weight = 1, .timeQuota = 1h});
    auto first = pool.submit({.key = longName}, large(1));
    auto second = pool.submit(large(2));
    auto scheduler = newScheduledThreadPool(1, longName);
    check(first.get() + second.get() + scheduler.schedule(large(3), 1us).get() == 6);
  });
}

TEST(AllocationFailure, InAPeriodicTask) {
  failEachAllocationOf([] {
    std::atomic<int> runs = 0;
    auto scheduler = newScheduledThreadPool(1, longName);
    const auto task = scheduler.scheduleAtFixedRate([&] { ++runs; }, 0s, 100us);
    while (runs < 3 && !task.waitFor(100us)) {
    }
  });
}

TEST(AllocationFailure, InChannelsAndLocals) {
  failEachAllocationOf([] {
    Channel<std::string> channel(100);
    const Local<std::string> local;
    for (int i = 0; i < 5; ++i) channel.send(*local = longName);
    Channel<int> empty(0);
    select(onReceive(empty, [](auto) {}), onTimeout(1us, [] {}));
    check(channel.receive() == longName);
  });
}

void talkOverTcp() {
  auto listener = TcpListener::bind("127.0.0.1:0");
  auto near = TcpStream::connect("127.0.0.1:" + std::to_string(listener.port()));
  auto far = listener.accept();
  near.writeAll("line\n");
  check(BufferedReader(far).readLine(100) == "line");
}

TEST(AllocationFailure, InSocketsAndFiles) {
  failEachAllocationOf([] {
    talkOverTcp();
    check(File::open("/proc/self/exe").stat().size > 0);
  });
}

TEST(AllocationFailure, InDumps) {
  failEachAllocationOf([] { check(!snapshotThreads(Stacks::none).groups.empty()); });
}

TEST(KernelFailure, OfMadviseLeavesStacksGuardedAndUsable) {
  inFreshProcess([] {
    onVirtual([] {});
    refuse(SCMP_SYS(madvise), EINVAL);
    refuse(SCMP_SYS(process_madvise), EINVAL);
    std::vector<VirtualThread> threads(crowd(300));
    for (auto& thread : threads)
      awaitParked(thread = startVirtual({.hibernate = true}, [] { this_thread::sleepFor(1h); }));
    EXPECT_EQ(runtimeStats().guardScheme, GuardScheme::mprotect);
    EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
    for (const auto& thread : threads) thread.cancel(), thread.join();
  });
}

TEST(KernelFailure, OfMmapFailsOnlyTheThreadThatNeedsAStack) {
  if (sanitized) GTEST_SKIP() << "the sanitizers map memory of their own";
  inFreshProcess([] {
    onVirtual([] {});
    refuse(SCMP_SYS(mmap), ENOMEM);
    EXPECT_TRUE(
        contains(messageOf<std::system_error>([] { async({.stackSize = 1 << 20}, [] {}).get(); }),
                 "no room"));
    EXPECT_EQ(async([] { return 1; }).get(), 1);
  });
}

TEST(KernelFailure, OfRingSubmissionFallsBackToPlainCalls) {
  inFreshProcess([] {
    onVirtual(talkOverTcp);
    refuse(SCMP_SYS(io_uring_enter), ENOMEM);
    inParallel(50, [](int) {
      auto ends = UnixStream::pair();
      auto echo = async([&] { copy(ends.second, ends.second); });
      std::array<char, 1> byte{};
      for (int i = 0; i < 20; ++i) ends.first.writeAll("x"), ends.first.readExact(byte);
      ends.first.shutdownWrite();
      echo.get();
    });
    onVirtual([] {
      const auto path =
          std::filesystem::temp_directory_path() / ("weft-ring-" + std::to_string(getpid()));
      for (int i = 0; i < 3; ++i) File::open(path.string(), OpenMode::replace).sync();
      std::filesystem::remove(path);
    });
  });
}

TEST(KernelFailure, OfEachDescriptorAtTheStartIsAClearErrorAndTheNextUseTriesAgain) {
  if (sanitized) GTEST_SKIP() << "the sanitizers open descriptors of their own";
  inFreshProcess([] {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    int failures = 0;
    for (limit.rlim_cur = 3;; ++limit.rlim_cur, ++failures) {
      setrlimit(RLIMIT_NOFILE, &limit);
      try {
        onVirtual([] {});
        break;
      } catch (const std::system_error& error) {
        EXPECT_EQ(error.code(), std::errc::too_many_files_open) << error.what();
      }
    }
    EXPECT_GT(failures, 3);
  });
}

}  // namespace
}  // namespace weft::test
