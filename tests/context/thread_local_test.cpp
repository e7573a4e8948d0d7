// Each virtual thread has its own thread_local variables, as an OS thread does.

#include <clocale>
#include <regex>

#include "modules.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

thread_local int plain = 7;
__thread long oldStyle;
thread_local std::string buffer;
alignas(256) thread_local std::array<char, 20'000> large{'a'};

void wait(int round) {
  if (round % 4 == 0) return this_thread::sleepFor(50us);
  this_thread::yield();
}

bool isFresh() {
  return plain == 7 && oldStyle == 0 && buffer.empty() && large.front() == 'a' && large.back() == 0;
}

void soil(int with) {
  plain = with;
  oldStyle = with;
  buffer = std::string(40, 'x') + std::to_string(with);
  large.front() = large.back() = 'z';
}

TEST(ThreadLocal, KeepsItsValueAndAddressAcrossWaits) {
  inParallel(100, [](int index) {
    EXPECT_TRUE(isFresh());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(large.data()) % 256, 0U);
    soil(index);
    const int* volatile address = &plain;
    for (int round = 0; round < 40; ++round) {
      wait(round);
      ASSERT_EQ(&plain, address);
      ASSERT_EQ(plain + oldStyle, 2 * index);
      ASSERT_TRUE(buffer.ends_with("x" + std::to_string(index)));
    }
  });
  EXPECT_TRUE(isFresh());
}

TEST(ThreadLocal, IsFreshInEveryKindOfThreadAndTask) {
  auto pool = newVirtualThreadPool({.maxRunning = 1});
  auto scheduler = newScheduledThreadPool(1);
  std::atomic<int> fresh = 0;
  const auto body = [&] {
    fresh += isFresh();
    soil(1);
  };
  onVirtual([&] {
    inParallel(rounds(2000), [&](int) { body(); });  // Most of these hand their stack on.
    for (int i = 0; i < 10; ++i) {
      pool.submit(body).get();
      scheduler.schedule(body, 0s).get();
      async(body).then(body).get();
    }
  });
  EXPECT_EQ(fresh, rounds(2000) + 40);

  Channel<bool> runs(0);
  const auto periodic = scheduler.scheduleAtFixedRate(
      [&] {
        const bool wasFresh = isFresh();
        soil(2);
        runs.send(wasFresh);
      },
      0s, 1us);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(runs.receive(), true);
  periodic.cancel();
  periodic.wait();
}

TEST(ThreadLocal, LibcsOwnAreFreshToo) {
  const locale_t own = newlocale(LC_ALL_MASK, "C.UTF-8", nullptr);
  onVirtual([&] {
    for (int i = 0; i < 20; ++i) {
      onVirtual([&] {
        EXPECT_EQ(uselocale(own), LC_GLOBAL_LOCALE);
        EXPECT_EQ(std::toupper('a'), 'A');
        EXPECT_EQ(dlerror(), nullptr);
        EXPECT_EQ(dlsym(RTLD_DEFAULT, "noSuchSymbol"), nullptr);
      });
    }
  });
  if (own) freelocale(own);
}

TEST(ThreadLocal, OtherThreadsMayUseItWhileItsOwnerIsParked) {
  Channel<int*> addresses(0);
  Latch written(1);
  auto owner = async([&] {
    addresses.send(&plain);
    written.wait();
    return plain;
  });
  int* theirs = addresses.receive().value();
  onVirtual([&] { *theirs += 1; });
  *theirs += 1;
  written.countDown();
  EXPECT_EQ(owner.get(), 9);
}

TEST(ThreadLocal, DestructorsRunNewestFirstBeforeTheKeysAndMayWait) {
  static Strings events;
  static pthread_key_t key;
  static const auto note = [](const char* what) {
    this_thread::sleepFor(100us);
    events.push_back(what + (" on " + this_thread::name()));
  };
  ASSERT_EQ(pthread_key_create(&key, [](void*) { note("key"); }), 0);
  for (const bool cancelled : {false, true}) {
    events.clear();
    const auto thread = startVirtual("owner", [] {
      pthread_setspecific(key, &key);
      thread_local const OnDestruction older([] {
        note("older");
        thread_local const OnDestruction late([] { note("late"); });
      });
      thread_local const OnDestruction newer([] { note("newer"); });
    });
    if (cancelled) thread.cancel();
    thread.join();
    EXPECT_EQ(events,
              (Strings{"newer on owner", "older on owner", "late on owner", "key on owner"}));
  }
  pthread_key_delete(key);
}

TEST(ThreadLocal, DestructorsEndBeforeAFutureIsReadyOrAnExecutorHasTerminated) {
  std::atomic<int> destroyed = 0;
  const auto body = [&] {
    thread_local const OnDestruction counts([&] {
      this_thread::sleepFor(1ms);
      ++destroyed;
    });
  };
  {
    auto pool = newVirtualThreadPool();
    pool.submit(body).wait();
    EXPECT_EQ(destroyed, 1);
    for (int i = 0; i < 50; ++i) pool.submit(body);
  }
  EXPECT_EQ(destroyed, 51);
}

TEST(ThreadLocal, TheErrorHandlerFindsFreshValuesAndNotDestroyedOnes) {
  ErrorLog restoresTheHandler;
  Channel<bool> seen(1);
  setErrorHandler([&](std::string_view, const std::exception_ptr&) {
    const bool fresh = isFresh();
    soil(2);
    seen.send(fresh);
  });
  const auto thread = startVirtual([] {
    soil(1);
    throw std::runtime_error("failed");
  });
  EXPECT_EQ(seen.receive(), true);
  thread.join();
}

TEST(DefaultStack, HoldsARegexOnALongText) {
  if (sanitized) GTEST_SKIP() << "a sanitizer's frames are several times larger";
  onVirtual([] { EXPECT_TRUE(std::regex_match(std::string(900, 'a'), std::regex("[ab]*"))); });
}

class LateModules : public testing::TestWithParam<const char*> {
  void SetUp() override { SKIP_WITHOUT_LOADER(); }
};

INSTANTIATE_TEST_SUITE_P(Each, LateModules, testing::ValuesIn(lateModuleKinds));

TEST_P(LateModules, ReachThreadsThatWereAlreadyRunningAndLaterOnes) {
  constexpr int count = 20;
  std::optional<LateModule> module;
  Barrier loaded(count);
  const auto use = [&](int index) {
    int& number = module->number();
    EXPECT_EQ(number, 41);
    EXPECT_EQ(module->text().size(), 43U);
    number = index;
    module->text() = std::to_string(index);
    for (int round = 0; round < 20; ++round) {
      wait(round);
      ASSERT_EQ(&module->number(), &number);
      ASSERT_EQ(module->text(), std::to_string(number));
      ASSERT_EQ(number, index);
    }
  };
  inParallel(count, [&](int index) {
    if (loaded.arriveAndWait()) module.emplace(GetParam());
    loaded.arriveAndWait();
    use(index);
  });
  for (int again = 0; again < 3; ++again) inParallel(count, use);
}

TEST_P(LateModules, StartAfreshEachTimeTheyAreLoadedWhileOtherThreadsComeAndGo) {
  std::atomic<bool> done = false;
  auto churn = async([&] {
    while (!done) inParallel(8, [](int round) { wait(round); });
  });
  for (int i = 0; i < rounds(100); ++i) {
    onVirtual([] {
      const LateModule module(GetParam());
      inParallel(4, [&](int index) { EXPECT_EQ(std::exchange(module.number(), index), 41); });
      EXPECT_EQ(std::exchange(module.number(), 0), 41);
    });
  }
  done = true;
  churn.get();
}

}  // namespace
}  // namespace weft::test
