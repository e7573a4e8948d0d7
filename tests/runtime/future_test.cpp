#include <coroutine>
#include <future>

#include "support/timed_work.hpp"

namespace weft::test {
namespace {

TEST(Promise, TheFirstOutcomeDecides) {
  Promise<std::unique_ptr<int>> promise;
  auto future = promise.future();
  EXPECT_THROW(static_cast<void>(promise.future()), std::logic_error);
  EXPECT_FALSE(future.ready());
  std::jthread setter([&] { EXPECT_TRUE(promise.setValue(std::make_unique<int>(1))); });
  EXPECT_EQ(*async([&] { return future.get(); }).get(), 1);
  setter.join();
  EXPECT_FALSE(promise.setValue(nullptr));

  Promise<void> failing;
  EXPECT_THROW(failing.setException(nullptr), std::invalid_argument);
  failing.setException(std::make_exception_ptr(std::runtime_error("boom")));
  EXPECT_FALSE(failing.setValue());
  EXPECT_EQ(failureOf([&] { failing.future().get(); }), "boom");
}

TEST(Promise, CancellingItsFutureSettlesItAndDroppingItBreaksIt) {
  Promise<int> promise;
  auto future = promise.future();
  EXPECT_THROW(withTimeout(1ms, [&] { future.get(); }), TimedOut);
  EXPECT_TRUE(promise.settled());
  EXPECT_FALSE(promise.setValue(1));
  EXPECT_THROW(future.get(), TaskCancelled);
  future = Promise<int>().future();
  EXPECT_THROW(future.get(), std::future_error);
}

TEST(Promise, AnUnreadFailureIsReported) {
  ErrorLog log;
  Promise<int>().setException(std::make_exception_ptr(std::runtime_error("boom")));
  static_cast<void>(Promise<int>());
  EXPECT_EQ(log.entries(), Strings{"promise: boom"});
}

TEST(Promise, SettersRaceWithCancel) {
  for (int i = 0; i < rounds(2000); ++i) {
    Promise<int> promise;
    auto future = promise.future();
    std::atomic<int> winner = -1;
    inParallel(3, [&](int index) {
      if (index == i % 3) return future.cancel();
      if (promise.setValue(index)) {
        EXPECT_EQ(winner.exchange(index), -1);
      }
    });
    ASSERT_EQ(reasonOf<TaskCancelled>([&] { EXPECT_EQ(future.get(), winner); }).has_value(),
              winner == -1);
  }
}

TEST(Then, RunsOnAVirtualThreadOfItsOwnAndMayWait) {
  for (const bool readyFirst : {false, true}) {
    Promise<int> promise;
    if (readyFirst) promise.setValue(20);
    auto text = promise.future()
                    .then([](int value) {
                      EXPECT_TRUE(this_thread::isVirtual());
                      this_thread::sleepFor(1ms);
                      return std::make_unique<int>(value + 1);
                    })
                    .then([](std::unique_ptr<int> value) { EXPECT_EQ(*value, 21); })
                    .then([] { return std::string("done"); });
    promise.setValue(20);
    EXPECT_EQ(text.get(), "done");
  }
}

TEST(Then, AFailureSkipsToRecoverOrToTheErrorHandlerOnce) {
  ErrorLog log;
  simulated([] {
    TimedWork work;
    auto never = [](auto) -> int { throw std::logic_error("skipped"); };
    auto explain = [](const std::exception_ptr& error) {
      return static_cast<int>(failureOf([&] { std::rethrow_exception(error); }).size());
    };
    EXPECT_EQ(async(work.failing("four", 1s)).then(never).recover(explain).get(), 4);
    EXPECT_EQ(async(work.giving(7, 1s)).recover(never).get(), 7);
    async("source", work.failing("unread", 1s)).then(never).then(never);
    TestClock::advance(2s);
  });
  EXPECT_EQ(log.entries(), Strings{"source: unread"});
}

TEST(Then, CancellationGoesUpAndDownTheChainAndIsNoFailure) {
  simulated([] {
    TimedWork work;
    auto never = [](auto) -> int { throw std::logic_error("skipped"); };
    auto last = async(work.giving(1, 1h)).then(never).recover(never);
    TestClock::settle();
    last.cancel();
    EXPECT_THROW(last.get(), TaskCancelled);
    EXPECT_EQ(work.lap(), 1);

    auto source = async(work.giving(1, 1h));
    source.cancel();
    last = std::move(source).then(never).recover(never);
    EXPECT_THROW(last.get(), TaskCancelled);
  });
}

TEST(Then, ALongChainNeedsNoDeepStack) {
  constexpr int length = sanitized ? 200 : 50'000;
  for (const bool cancelled : {false, true}) {
    onVirtual([&] {
      Promise<int> promise;
      auto future = promise.future();
      for (int i = 0; i < length; ++i)
        future = std::move(future).then([](int sum) { return sum + 1; });
      if (cancelled) future.cancel();
      promise.setValue(0);
      EXPECT_EQ(reasonOf<TaskCancelled>([&] { EXPECT_EQ(future.get(), length); }).has_value(),
                cancelled);
    });
  }
}

TEST(OrTimeout, CancelsTheWorkAndWaitsForIt) {
  simulated([] {
    TimedWork work;
    EXPECT_EQ(async(work.giving(1, 2s)).orTimeout(5s).get(), 1);
    EXPECT_EQ(work.lap(), 2);
    EXPECT_THROW(async(work.giving(1, 1h)).orTimeout(5s).get(), TimedOut);
    EXPECT_EQ(work.lap(), 6);
    auto partial = async([] { return reasonOf<Cancelled>([] { this_thread::sleepFor(1h); }); });
    EXPECT_EQ(std::move(partial).orTimeout(5s).get(), CancelReason::timeQuota);
    EXPECT_EQ(async(work.giving(1, 1h)).orTimeout(1s).recover([](auto) { return 2; }).get(), 2);
  });
}

TEST(SharedFuture, GivesOneResultToManyAndOutlivesACancelledReader) {
  simulated([] {
    const auto shared = async([] {
                          this_thread::sleepFor(5s);
                          return std::make_unique<int>(3);
                        }).share();
    EXPECT_THROW(withTimeout(1s, [&] { shared.get(); }), TimedOut);
    inParallel(5, [copy = shared, &shared](int) { EXPECT_EQ(&copy.get(), &shared.get()); });
    EXPECT_EQ(*shared.get(), 3);
  });
}

TEST(SharedFuture, RethrowsToEachAndIsReportedOnlyIfNoneRead) {
  ErrorLog log;
  auto fail = [] { throw std::runtime_error("boom"); };
  inParallel(5, [shared = async(fail).share()](int) {
    EXPECT_EQ(failureOf([&] { shared.get(); }), "boom");
  });
  async("unread", fail).share().wait();
  EXPECT_EQ(log.entries(), Strings{"unread: boom"});
}

std::vector<Future<int>> startAll(const std::vector<std::function<int()>>& tasks) {
  std::vector<Future<int>> futures;
  futures.reserve(tasks.size());
  for (const auto& task : tasks) futures.push_back(async(task));
  return futures;
}

TEST(WhenAll, GivesResultsInOrderOrTheFirstFailure) {
  simulated([] {
    TimedWork work;
    EXPECT_EQ(whenAll(startAll({work.giving(1, 3s), work.giving(2, 1s)})).get(), (Ints{1, 2}));
    EXPECT_EQ(work.lap(), 3);
    EXPECT_EQ(whenAll(startAll({})).get(), Ints());
    whenAll(std::vector<Future<void>>()).get();
    EXPECT_EQ(whenAll(async([] { return 'a'; }), async([] {})).get(),
              std::tuple('a', std::monostate()));

    auto failed = whenAll(
        startAll({work.giving(1, 1h), work.failing("late", 9s), work.failing("first", 2s)}));
    EXPECT_EQ(failureOf([&] { failed.get(); }), "first");
    EXPECT_EQ(work.lap(), 3);

    auto cancelled = whenAll(startAll({work.giving(1, 1h), work.giving(2, 1h)}));
    cancelled.cancel();
    EXPECT_THROW(cancelled.get(), TaskCancelled);
    EXPECT_EQ(work.lap(), 1);
  });
}

TEST(WhenAny, GivesTheFirstToEndOnceTheLosersHaveBeenCancelled) {
  simulated([] {
    TimedWork work;
    EXPECT_EQ(whenAny(async(work.giving(1, 1h)), async(work.giving(2, 2s))).get(), 2);
    EXPECT_EQ(work.lap(), 3);
    EXPECT_EQ(failureOf([&] {
                whenAny(startAll({work.giving(1, 9s), work.failing("boom", 1s)})).get();
              }),
              "boom");
    EXPECT_EQ(work.lap(), 2);
    EXPECT_THROW(whenAny(startAll({})), std::invalid_argument);
  });
}

TEST(WhenAny, RacesOnTheRealClock) {
  for (int i = 0; i < rounds(1000); ++i) {
    std::atomic<int> ended = 0;
    auto racer = [&] { return ++ended; };
    auto first = whenAny(startAll({racer, racer, racer}));
    if (i % 4 == 0) first.cancel();
    first.wait();
    ASSERT_EQ(ended, 3);
  }
}

TEST(InvokeAll, ReturnsReadyFuturesAndCancelsAtItsDeadline) {
  simulated([] {
    TimedWork work;
    auto pool = newVirtualThreadPool({.maxRunning = 2});
    auto futures = pool.invokeAll(
        std::vector{work.failing("boom", 1s), work.giving(2, 1h), work.giving(3, 2s)}, 10s);
    EXPECT_EQ(work.lap(), 11);
    EXPECT_EQ(failureOf([&] { futures[0].get(); }), "boom");
    EXPECT_THROW(futures[1].get(), TaskCancelled);
    EXPECT_EQ(futures[2].get(), 3);
    EXPECT_THROW(withTimeout(5s, [&] { pool.invokeAll(std::array{work.giving(1, 1h)}); }),
                 TimedOut);
    EXPECT_EQ(work.lap(), 6);
  });
}

TEST(InvokeAny, ReturnsTheFirstSuccess) {
  simulated([] {
    TimedWork work;
    auto pool = newVirtualThreadPool({.maxRunning = 3, .maxQueued = 0});
    EXPECT_EQ(pool.invokeAny(
                  std::vector{work.failing("boom", 1s), work.giving(2, 1h), work.giving(3, 2s)}),
              3);
    EXPECT_EQ(work.lap(), 3);
    EXPECT_EQ(failureOf([&] {
                pool.invokeAny(std::vector{work.failing("b", 2s), work.failing("a", 1s)});
              }),
              "a");
    EXPECT_THROW(pool.invokeAny(std::vector{work.giving(1, 1h)}, 4s), TimedOut);
    EXPECT_EQ(work.lap(), 7);
    EXPECT_THROW(pool.invokeAny(std::vector(4, work.giving(1, 1h))), Rejected);
    EXPECT_EQ(pool.stats().running, 0U);
    EXPECT_THROW(pool.invokeAny(std::vector<std::function<int()>>()), std::invalid_argument);
  });
}

TEST(Then, CopiesAReferenceIntoItsArgument) {
  using User = std::pair<std::string, int>;
  Promise<User> user;
  user.setValue({std::string(100, 'x'), 1});
  Future<std::string> name = user.future().then(&User::first);
  EXPECT_EQ(name.get(), std::string(100, 'x'));
}

TEST(Then, AnotherFuturesCancellationThatEscapesATaskIsAFailure) {
  ErrorLog log;
  simulated([] {
    auto failing = [] {
      return async([]() -> int { throw TaskCancelled(CancelReason::requested); });
    };
    EXPECT_EQ(failing().recover([](auto) { return 1; }).get(), 1);
    failing().then([](int) {});
    failing().orTimeout(1s);
    TestClock::settle();
  });
  EXPECT_EQ(log.entries().size(), 2U);
}

TEST(WhenAll, AFailureOutranksACancellation) {
  simulated([] {
    TimedWork work;
    auto futures = startAll({work.giving(1, 1h), work.failing("disk full", 0s)});
    futures[0].cancel();
    TestClock::advance(5s);
    EXPECT_EQ(failureOf([&] { whenAll(std::move(futures)).get(); }), "disk full");
  });
}

// The least that a coroutine needs. It starts at once, and frees itself at its end.
struct Detached {
  struct promise_type {
    Detached get_return_object() noexcept { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept { std::terminate(); }
  };
};

Detached addUp(Future<std::unique_ptr<int>> first, SharedFuture<int> second, Promise<int> sum) {
  int total = *co_await first;
  EXPECT_TRUE(this_thread::isVirtual());
  this_thread::sleepFor(1us);
  total += co_await second;
  for (int i = 0; i < rounds(5000); ++i) co_await async([] {});
  try {
    co_await async([] { throw std::range_error("failed"); });
  } catch (const std::range_error&) {
    sum.setValue(total);
  }
}

TEST(CoAwait, ResumesOnAVirtualThreadWithTheResultOrTheFailure) {
  Promise<std::unique_ptr<int>> first;
  Promise<int> sum;
  Future<int> result = sum.future();
  addUp(first.future(), async([] { return 2; }).share(), std::move(sum));
  EXPECT_FALSE(result.ready());
  first.setValue(std::make_unique<int>(40));
  EXPECT_EQ(result.get(), 42);
}

}  // namespace
}  // namespace weft::test
