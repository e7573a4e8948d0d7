// Systems that this is not, made by defining what Weft asks of glibc.

#include <dlfcn.h>
#include <sys/auxv.h>

#include "support/harness.hpp"

namespace {

bool hideFsgsbase = false;
bool askedForFsgsbase = false;

}  // namespace

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming,modernize-avoid-c-arrays)
[[gnu::visibility("default")]] std::uint32_t _thread_db_dtv_dtv[3] = {128, 134217727, 0};

[[gnu::visibility("default")]] __attribute__((no_sanitize("address", "thread"))) unsigned long
getauxval(unsigned long type) noexcept {
  if (type == AT_HWCAP2 && hideFsgsbase) {
    askedForFsgsbase = true;
    return 0;
  }
  return reinterpret_cast<decltype(&getauxval)>(dlsym(RTLD_NEXT, "getauxval"))(type);
}
}

namespace weft::test {
namespace {

TEST(AnUnknownGlibc, IsRefusedByTheFirstUseWhichNamesTheCheck) {
  inFreshProcess([] {
    _thread_db_dtv_dtv[0] = 192;
    const std::string message = messageOf<std::runtime_error>([] { startVirtual([] {}); });
    EXPECT_TRUE(contains(message, "an entry of a DTV has two words"));
    _thread_db_dtv_dtv[0] = 128;
    EXPECT_EQ(async([] { return 1; }).get(), 1);
  });
}

// Here, since it slows every thread of its program. GCC 12's TSan has 790 KB of such variables.
TEST(LargeVariables, TakeNoMemoryInThreadsThatLeaveThemAlone) {
  inFreshProcess([] {
    thread_local std::array<char, 256 << 10> unused;
    constexpr int count = 200;
    std::atomic<const void*> address = nullptr;
    Barrier all(count);
    inParallel(count, [&](int index) {
      if (index == 0) address = unused.data();
      if (all.arriveAndWait()) {
        EXPECT_LT(runtimeStats().stackBytesResident / count, 64U << 10);
      }
      all.arriveAndWait();
    });
  });
}

#if defined(__x86_64__)
TEST(WithoutFsgsbase, ThreadsStillHaveTheirOwnVariables) {
  inFreshProcess([] {
    hideFsgsbase = true;
    inParallel(50, [](int index) {
      thread_local std::string own;
      own = std::to_string(index);
      for (int i = 0; i < 100; ++i) this_thread::yield();
      EXPECT_EQ(seteuid(geteuid()), 0);
      EXPECT_EQ(own, std::to_string(index));
    });
    EXPECT_TRUE(askedForFsgsbase);
  });
}
#endif

}  // namespace
}  // namespace weft::test
