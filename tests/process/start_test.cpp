#include <dlfcn.h>
#include <sched.h>

#include "support/kernel_refusals.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

int ringsUntilOutOfMemory = -1;

void expectWorkingSockets() {
  Connection pair;
  const auto reader = startVirtual([&] { EXPECT_EQ(readSome(pair.far), "x"); });
  awaitParked(reader);
  pair.near.writeAll("x");
  reader.join();
}

TEST(Start, ConfigureOverridesTheEnvironmentAndOnlyWorksBeforehand) {
  inFreshProcess([] {
    setenv("WEFT_CARRIERS", "nonsense", 1);
    EXPECT_THROW(configure({.carriers = 0}), std::invalid_argument);
    EXPECT_THROW(configure({.stackSize = 1}), std::invalid_argument);
    EXPECT_THROW(configure({.maxBlockingThreads = 0}), std::invalid_argument);
    configure({.carriers = 3});
    configure({.maxBlockingThreads = 2});
    EXPECT_EQ(runtimeStats().carriers, 3U);
    onVirtual([] {
      EXPECT_TRUE(
          contains(messageOf<std::logic_error>([] { configure({}); }), "before the first use"));
    });
  });
}

TEST(Start, ABadVariableIsNamedAndTheNextUseTriesAgain) {
  inFreshProcess([] {
    for (const auto& [name, value] :
         std::vector<std::pair<std::string, std::string>>{{"WEFT_CARRIERS", "0"},
                                                          {"WEFT_CARRIERS", "2x"},
                                                          {"WEFT_CARRIERS", "99999"},
                                                          {"WEFT_IO", "kqueue"},
                                                          {"WEFT_MIGRATE", "maybe"}}) {
      setenv(name.c_str(), value.c_str(), 1);
      const std::string message = messageOf<std::invalid_argument>([] { startVirtual([] {}); });
      EXPECT_TRUE(contains(message, name));
      EXPECT_TRUE(contains(message, value));
      unsetenv(name.c_str());
    }
    setenv("WEFT_IO", "EPOLL", 1);
    setenv("WEFT_CARRIERS", "5", 1);
    EXPECT_EQ(runtimeStats().ioMode, IoMode::epoll);
    EXPECT_EQ(runtimeStats().carriers, 5U);
  });
}

std::size_t ownStackSize() {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  return size;
}

// What a stack has beyond its size is its thread context, which is the same for all.
void expectDefaultStackOf(std::size_t size) {
  EXPECT_EQ(async(ownStackSize).get(), async({.stackSize = size}, ownStackSize).get());
}

TEST(Start, TheStackSizeTakesUnitsInEitherCaseAndIsRoundedUp) {
  constexpr std::size_t kibi = 1024;
  const std::vector<std::pair<const char*, std::size_t>> sizes{
      {"", kibi * kibi},       {"262144", 256 * kibi},    {"131072b", 128 * kibi},
      {"256K", 256 * kibi},    {"128k", 128 * kibi},      {"300 KB", 512 * kibi},
      {"8M", 8 * kibi * kibi}, {"2mib", 2 * kibi * kibi}, {"1G", kibi * kibi * kibi}};
  for (const auto& size : sizes) {
    inFreshProcess([&] {
      setenv("WEFT_STACK_SIZE", size.first, 1);
      expectDefaultStackOf(size.second);
    });
  }
}

TEST(Start, ABadStackSizeIsNamedAndConfigureOverridesIt) {
  inFreshProcess([] {
    for (const std::string value : {"0", "256", "15K", "2G", "1025M", "-1M", "1.5M", "M", "1T",
                                    "1Mi", "1MM", "1M ", "0x40000", "18014398509482240K", "big"}) {
      setenv("WEFT_STACK_SIZE", value.c_str(), 1);
      EXPECT_TRUE(
          contains(messageOf<std::invalid_argument>([] { startVirtual([] {}); }),
                   "WEFT_STACK_SIZE is \"" + value + "\"; it must be a size from 16K to 1G"));
    }
    configure({.stackSize = 128 << 10});
    expectDefaultStackOf(128 << 10);
  });
}

TEST(Start, CarriersFollowTheAffinityMask) {
  inFreshProcess([] {
    unsetenv("WEFT_CARRIERS");
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(runtimeStats().carriers, 1U);
  });
}

TEST(Start, WithMigrationOffAStartedThreadKeepsItsCarrier) {
  inFreshProcess([] {
    setenv("WEFT_MIGRATE", "off", 1);
    inParallel(32, [](int) {
      const int carrier = osThreadId();
      for (int i = 0; i < (underTsan ? 5 : 50); ++i) {
        async([] { this_thread::sleepFor(10us); }).get();
        ASSERT_EQ(osThreadId(), carrier);
      }
    });
  });
}

TEST(Start, FallsBackToEpollAndSaysWhy) {
  for (const auto& refusal : {std::pair{SCMP_SYS(io_uring_setup), EPERM},
                              {SCMP_SYS(io_uring_setup), ENOSYS},
                              {SCMP_SYS(io_uring_enter), EPERM}}) {
    inFreshProcess([call = refusal.first, error = refusal.second] {
      refuse(call, error);
      setenv("WEFT_IO", "uring", 1);
      EXPECT_TRUE(contains(messageOf<std::system_error>([] { startVirtual([] {}); }), "WEFT_IO"));
      unsetenv("WEFT_IO");
      EXPECT_EQ(runtimeStats().ioMode, IoMode::epoll);
      EXPECT_TRUE(contains(runtimeStats().whyEpoll, "io_uring"));
      expectWorkingSockets();
    });
  }
}

TEST(Start, FallsBackWhenTheThirdRingFails) {
  inFreshProcess([] {
    unsetenv("WEFT_IO");
    configure({.carriers = 4});
    const auto before = openDescriptors();
    ringsUntilOutOfMemory = 2;
    const std::string why = runtimeStats().whyEpoll;
    if (ringsUntilOutOfMemory >= 0) return;  // This machine refused the first.
    EXPECT_TRUE(contains(why, "Cannot allocate memory"));
    // Three for each carrier, and three for the unblocker. The monitor may have one for a moment.
    awaitState([&] { return openDescriptors() == before + 15; });
    expectWorkingSockets();
  });
}

void refuseThreads() {
  refuse(SCMP_SYS(clone3), EAGAIN);
  refuse(SCMP_SYS(clone), EAGAIN);
}

TEST(Start, AThreadThatCannotStartIsAClearErrorAndLeavesNothingBehind) {
  if (sanitized) GTEST_SKIP() << "the sanitizers need threads of their own";
  inFreshProcess([] {
    refuseThreads();
    const auto before = openDescriptors();
    EXPECT_TRUE(contains(messageOf<std::system_error>([] { startVirtual([] {}); }),
                         "cannot start the thread"));
    EXPECT_EQ(openDescriptors(), before);
  });
  inFreshProcess([] {
    onVirtual([] {});
    refuseThreads();
    inParallel(10, [](int) {
      EXPECT_TRUE(contains(messageOf<std::system_error>([] { blocking([] {}); }), "weft-blocking"));
    });
  });
}

}  // namespace
}  // namespace weft::test

// Stands in front of liburing's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int io_uring_queue_init(unsigned entries, struct io_uring* ring, unsigned flags) {
  int& left = weft::test::ringsUntilOutOfMemory;
  if (left >= 0 && left-- == 0) return -ENOMEM;
  auto* real = reinterpret_cast<decltype(io_uring_queue_init)*>(dlsym(RTLD_NEXT, __func__));
  return real(entries, ring, flags);
}
