// A hibernating thread's variables stay where they are, as far as any thread can tell.

#include <pthread.h>
#include <unistd.h>

#include "modules.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

thread_local int counter = 5;

class Hibernating : public testing::Test {
 protected:
  void SetUp() override {
    if (runtimeStats().guardScheme == GuardScheme::mprotect) GTEST_SKIP() << "nothing hibernates";
  }

  // Runs `before`, sleeps until it is cancelled, and gives the result of `after`.
  Future<int> sleeper(const std::function<void()>& before, const std::function<int()>& after) {
    const std::uint64_t trims = runtimeStats().stackTrims;
    auto thread = async({.hibernate = true}, [=] {
      before();
      try {
        this_thread::sleepFor(1h);
      } catch (const Cancelled&) {
        return after();
      }
      return -1;
    });
    while (runtimeStats().stackTrims == trims) this_thread::sleepFor(1ms);
    return thread;
  }

  static int wake(Future<int>& thread) {
    thread.cancel();
    return thread.get();
  }
};

TEST_F(Hibernating, KeepsAThreadsIdentityErrnoAndKeys) {
  pthread_key_t key{};
  pthread_key_create(&key, nullptr);
  pid_t id = 0;
  auto thread = sleeper(
      [&] {
        id = gettid();
        pthread_setspecific(key, &id);
        errno = EDOM;
      },
      [&] {
        return errno == EDOM && gettid() == id && pthread_getspecific(key) == &id ? counter : 0;
      });
  EXPECT_EQ(wake(thread), 5);
  pthread_key_delete(key);
}

TEST_F(Hibernating, LeavesVariablesThatAreInUseInPlace) {
  int* address = nullptr;
  auto thread = sleeper([&] { *(address = &counter) = 6; }, [] { return counter; });
  EXPECT_EQ(runtimeStats().threadsHibernating, 0U);
  ++*address;
  EXPECT_EQ(wake(thread), 7);
}

TEST_F(Hibernating, EndsWhenOtherThreadsTouchAVariableAndLosesNoWrite) {
  if (underTsan) GTEST_SKIP() << "TSan reports the malloc in the fault handler";
  if (jemallocControl() || tcmallocProperty()) GTEST_SKIP() << "the allocator's may be in use";
  if (inPlugin()) GTEST_SKIP() << "a plugin's variables are on the heap";
  for (int round = 0; round < 50; ++round) {
    int* address = nullptr;
    auto thread = sleeper([&] { address = &counter; }, [] { return counter; });
    ASSERT_EQ(runtimeStats().threadsHibernating, 1U);
    const auto add = [&] {
      for (int i = 0; i < 1000; ++i) EXPECT_GE(std::atomic_ref(*address).fetch_add(1), 5);
    };
    std::jthread other(add);
    onVirtual(add);
    other.join();
    EXPECT_EQ(wake(thread), 2005);
  }
}

TEST_F(Hibernating, MissesNoLibraryThatIsLoadedMeanwhile) {
  SKIP_WITHOUT_LOADER();
  std::optional<LateModule> module;
  auto thread = sleeper([] {}, [&] { return module->number(); });
  module.emplace("initial-exec");
  EXPECT_EQ(seteuid(geteuid()), 0);
  EXPECT_EQ(wake(thread), 41);
}

}  // namespace
}  // namespace weft::test
