// Each failure gives an error or a fallback, and never a hang or a lost task.

#include <dlfcn.h>
#include <fcntl.h>
#include <liburing.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "support/descriptors.hpp"
#include "support/kernel_refusals.hpp"
#include "support/loopback.hpp"

extern std::atomic<bool> mallocFails;  // In failing_malloc.cpp.

namespace {

// The allocation that finds this at one fails, on whichever thread.
constinit std::atomic<long> allocationsUntilFailure{0};

// How many more submissions to the unblocker's ring fail, of those that carry a cancel.
constinit std::atomic<int> cancelsToRefuse{0};

void* allocate(std::size_t size, std::size_t alignment) {
  const bool fails =
      allocationsUntilFailure.load() > 0 && allocationsUntilFailure.fetch_sub(1) == 1;
  void* memory = nullptr;
  if (fails || posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) != 0)
    throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the names are liburing's.
extern "C" int io_uring_submit_and_wait(io_uring* ring, unsigned wait_nr) {
  static const auto next =
      reinterpret_cast<int (*)(io_uring*, unsigned)>(dlsym(RTLD_NEXT, __func__));
  for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail && cancelsToRefuse > 0; ++i) {
    if (ring->sq.sqes[i & ring->sq.ring_mask].opcode == IORING_OP_ASYNC_CANCEL)
      return --cancelsToRefuse, -ENOMEM;
  }
  return next(ring, wait_nr);
}

void* operator new(std::size_t size) { return allocate(size, 1); }

void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void operator delete(void* memory) noexcept { std::free(memory); }

void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace weft::test {
namespace {

const std::string longName(40, 'n');
std::atomic<int> reports = 0;

enum class Runtime { started, notStarted };

// Fails the first allocation, then the second, and so on until `body` needs no more.
void failEachAllocationOf(const std::function<void()>& body, Runtime runtime = Runtime::started) {
  inFreshProcess([&] {
    if (runtime == Runtime::started) onVirtual([] {});
    setErrorHandler([](std::string_view, const std::exception_ptr&) { ++reports; });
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

TEST(AllocationFailure, AtTheStart) {
  if (underTsan) GTEST_SKIP() << "so many starts take many seconds there";
  failEachAllocationOf([] {}, Runtime::notStarted);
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
    if (runs < 3)
      awaitState([] { return reports.exchange(0) > 0; });  // It has ended, and not in silence.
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

TEST(AllocationFailure, InHibernationLeavesTheStacksWhereTheyAre) {
  if (sanitized) GTEST_SKIP() << "the sanitizers have a malloc of their own";
  if (runtimeStats().guardScheme == GuardScheme::mprotect) GTEST_SKIP() << "nothing hibernates";
  inFreshProcess([] {
    onVirtual([] {});
    awaitOtherOsThreadsAsleep();
    Channel<int> channel(0);
    // A thread's context takes memory too, so they start first.
    Latch started(2);
    const auto awaitFailure = [&] {
      started.countDown();
      awaitState([] { return mallocFails.load(); });
    };
    auto receiver = async({.hibernate = true}, [&] { return awaitFailure(), channel.receive(); });
    auto sleeper = async({.hibernate = true}, [&] { awaitFailure(), this_thread::sleepFor(1h); });
    started.wait();
    mallocFails = true;
    while (runtimeStats().stackTrims < 2) this_thread::sleepFor(5ms);
    mallocFails = false;
    EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
    channel.send(7);
    EXPECT_EQ(receiver.get(), 7);
    sleeper.cancel();
    EXPECT_THROW(sleeper.get(), TaskCancelled);
  });
}

TEST(AllocationFailure, OfAThreadsContextFailsOnlyThatThread) {
  if (sanitized) GTEST_SKIP() << "the sanitizers have a malloc of their own";
  inFreshProcess([] {
    configure({.carriers = 2});
    static_cast<void>(runtimeStats());
    awaitOtherOsThreadsAsleep();
    mallocFails = true;
    auto refused = async([] { ADD_FAILURE(); });
    refused.wait();
    mallocFails = false;
    EXPECT_TRUE(contains(messageOf<std::system_error>([&] { refused.get(); }), "no room"));
    EXPECT_EQ(async([] { return 1; }).get(), 1);
  });
}

TEST(KernelFailure, OfAGuardFailsOnlyTheThreadThatNeedsIt) {
  if (sanitized) GTEST_SKIP() << "the sanitizers protect memory of their own";
  inFreshProcess([] {
    onVirtual([] {});
    awaitOtherOsThreadsAsleep();
    refuseGuardMarkers(ENOMEM);
    refuse(SCMP_SYS(process_madvise), ENOMEM);
    refuse(SCMP_SYS(mprotect), ENOMEM, scmp_arg_cmp{2, SCMP_CMP_EQ, PROT_NONE, 0});
    EXPECT_TRUE(
        contains(messageOf<std::system_error>([] { async({.stackSize = 2 << 20}, [] {}).get(); }),
                 "no room"));
  });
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

TEST(KernelFailure, OfMadviseForAHibernatingStackEndsTheProcessWithTheReason) {
  if (runtimeStats().guardScheme == GuardScheme::mprotect) GTEST_SKIP() << "nothing hibernates";
  expectDeath(SIGABRT, "cannot bring back the stack of a hibernating", [] {
    const auto thread = startVirtual({.hibernate = true}, [] { this_thread::sleepFor(1h); });
    awaitState([] { return runtimeStats().threadsHibernating == 1; });
    refuse(SCMP_SYS(madvise), ENOMEM, scmp_arg_cmp{2, SCMP_CMP_EQ, madviseGuardRemove, 0});
    thread.cancel();
    thread.join();
  });
}

TEST(KernelFailure, OfMmapFailsOnlyTheThreadThatNeedsAStack) {
  if (sanitized) GTEST_SKIP() << "the sanitizers map memory of their own";
  inFreshProcess([] {
    configure({.carriers = 1});  // Another carrier might have no stack in its cache.
    onVirtual([] {});
    awaitOtherOsThreadsAsleep();
    refuse(SCMP_SYS(mmap), ENOMEM);
    EXPECT_TRUE(
        contains(messageOf<std::system_error>([] { async({.stackSize = 2 << 20}, [] {}).get(); }),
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

// A lease makes the open wait in the kernel.
TEST(KernelFailure, OfTheSubmissionOfACancelDoesNotLoseIt) {
  if (runtimeStats().ioMode != IoMode::uring) GTEST_SKIP() << "there is no ring";
  const Scratch scratch;
  const std::string path = scratch / "leased";
  std::signal(SIGIO, SIG_IGN);
  const Fd holder(open(path.c_str(), O_RDONLY | O_CREAT, 0600));
  ASSERT_EQ(fcntl(holder, F_SETLEASE, F_RDLCK), 0);
  cancelsToRefuse = 2;
  auto opener =
      async([&] { File::open(path, OpenMode::create, 1h); });        // Not tried directly first.
  awaitState([&] { return fcntl(holder, F_GETLEASE) == F_UNLCK; });  // The kernel has the call.
  opener.cancel();
  EXPECT_THROW(opener.get(), TaskCancelled);
  EXPECT_EQ(cancelsToRefuse, 0);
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
