#include <pthread.h>

#include "support/timed_work.hpp"

namespace weft::test {
namespace {

TEST(Scope, JoinWaitsForChildrenAndTheirForks) {
  simulated([] {
    TimedWork work;
    Scope scope;
    auto one = scope.fork(work.giving(1, 2s));
    scope.fork([&] {
      EXPECT_EQ(this_thread::name(), "test");
      EXPECT_THROW(scope.join(), std::system_error);
      this_thread::sleepFor(1s);
      scope.fork(work.giving(2, 4s));
    });
    scope.join();
    EXPECT_EQ(work.lap(), 5);
    EXPECT_EQ(one.get(), 1);
    EXPECT_EQ(scope.fork(work.giving(3, 1s)).get(), 3);
  });
}

TEST(Scope, TheFirstFailureCancelsTheSiblingsAndJoinRethrowsIt) {
  simulated([] {
    TimedWork work;
    Scope scope;
    auto sibling = scope.fork(work.giving(1, 1h));
    scope.fork([] {
      EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
      throw std::runtime_error("second");
    });
    scope.fork(work.failing("first", 2s));
    EXPECT_EQ(failureOf([&] { scope.join(); }), "first");
    EXPECT_EQ(work.lap(), 3);
    EXPECT_THROW(sibling.get(), TaskCancelled);
    EXPECT_THROW(scope.fork([] { ADD_FAILURE(); }).get(), TaskCancelled);
  });
}

TEST(Scope, TheDestructorCancelsWaitsAndReportsWhatNobodyRead) {
  ErrorLog log;
  simulated([] {
    TimedWork work;
    {
      Scope scope;
      scope.fork(work.giving(1, 1h));
    }
    EXPECT_EQ(work.lap(), 1);
    Scope read;
    EXPECT_THROW(read.fork(work.failing("read", 1s)).get(), std::runtime_error);
    Scope unread;
    unread.fork(work.failing("unread", 1s)).wait();
  });
  EXPECT_EQ(log.entries(), Strings{"test: unread"});
}

TEST(Scope, CancellingTheOwnerReachesNestedChildrenEvenBeforeItWaits) {
  simulated([] {
    TimedWork work;
    auto owner = async([&] {
      Scope outer;
      outer.fork([&] {
        Scope inner;
        inner.fork(work.giving(1, 1h));
        inner.join();
      });
      {
        const Uncancellable busy;
        this_thread::sleepFor(10s);
      }
      EXPECT_EQ(work.lap(), 10);
      outer.join();
    });
    TestClock::settle();
    owner.cancel();
    EXPECT_THROW(owner.get(), TaskCancelled);
  });
}

TEST(Scope, ItsDeadlineCancelsTheChildrenButNotTheOwner) {
  simulated([] {
    TimedWork work;
    Scope late(5s);
    auto quick = late.fork(work.giving(1, 1s));
    late.fork(work.giving(2, 1h));
    Scope inTime(5s);
    inTime.fork(work.giving(3, 1s));
    this_thread::sleepFor(7s);
    EXPECT_EQ(work.lap(), 7);
    EXPECT_THROW(late.join(), TimedOut);
    EXPECT_EQ(quick.get(), 1);
    inTime.join();
    inTime.fork([] { ADD_FAILURE(); });
    EXPECT_THROW(inTime.join(), TimedOut);
  });
}

TEST(Scope, CancelIsNoFailure) {
  Scope scope;
  auto child = scope.fork([] { this_thread::sleepUntil({}); });
  scope.fork([&] { child.get(); });
  scope.cancel();
  scope.join();
  EXPECT_TRUE(child.ready());
}

TEST(Scope, FailuresDeadlinesAndCancellationRaceOnTheRealClock) {
  for (int i = 0; i < rounds(1000); ++i) {
    std::atomic<int> running = 0;
    const auto owner = startVirtual([&] {
      const OnDestruction check([&] { EXPECT_EQ(running, 0); });
      Scope scope(i % 200 * 1us);
      for (int child = 0; child < 4; ++child) {
        scope.fork([&, child] {
          ++running;
          const OnDestruction leave([&] { --running; });
          if (child == i % 8) throw std::runtime_error("boom");
          this_thread::sleepUntil({});
        });
      }
      const Uncancellable soThatJoinReadsTheFailure;
      const std::string outcome = failureOf([&] { scope.join(); });
      EXPECT_TRUE(outcome == "boom" || outcome == TimedOut().what() || this_thread::cancelled())
          << outcome;
    });
    if (i % 3 == 0) owner.cancel();
    owner.join();
  }
}

TEST(FirstSuccessScope, GivesTheFirstResultAndCancelsTheRest) {
  simulated([] {
    TimedWork work;
    FirstSuccessScope<long> scope;
    scope.fork(work.failing("boom", 1s));
    scope.fork(work.giving(1, 1h));
    scope.fork(work.giving(2, 3s));
    EXPECT_EQ(scope.join(), 2);
    EXPECT_EQ(work.lap(), 4);
    EXPECT_THROW(scope.join(), std::logic_error);
  });
}

TEST(FirstSuccessScope, SaysWhyThereIsNoResult) {
  simulated([] {
    TimedWork work;
    FirstSuccessScope<int> allFail;
    allFail.fork(work.failing("second", 2s));
    allFail.fork(work.failing("first", 1s));
    EXPECT_EQ(failureOf([&] { allFail.join(); }), "first");
    FirstSuccessScope<int> tooSlow(5s);
    tooSlow.fork(work.failing("boom", 1s));
    tooSlow.fork(work.giving(1, 1h));
    EXPECT_THROW(tooSlow.join(), TimedOut);
    EXPECT_THROW(FirstSuccessScope<int>().join(), std::logic_error);
  });
}

void nestScopes(int depth, Latch& allOpen, std::atomic<int>& cancelled) {
  const OnDestruction count([&] { cancelled += this_thread::cancelled() ? 1 : 0; });
  Scope scope;
  if (depth > 1) scope.fork([&, depth] { nestScopes(depth - 1, allOpen, cancelled); });
  allOpen.countDown();
  // This wait does not pass the cancellation on, as `join` would.
  this_thread::sleepFor(1h);
}

TEST(Scope, CancellingNestedOnesTakesNoStackForEach) {
  // Recursion would overflow the canceller's stack after some hundred levels.
  const int depth = crowd(3000);
  Latch allOpen(depth);
  std::atomic<int> cancelled = 0;
  const auto root = startVirtual([&] { nestScopes(depth, allOpen, cancelled); });
  allOpen.wait();

  pthread_attr_t small;
  pthread_attr_init(&small);
  if (!sanitized) pthread_attr_setstacksize(&small, std::size_t{192} << 10);
  pthread_t canceller{};
  auto cancel = [](void* thread) -> void* {
    static_cast<const VirtualThread*>(thread)->cancel();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&canceller, &small, cancel, const_cast<VirtualThread*>(&root)), 0);
  pthread_attr_destroy(&small);
  pthread_join(canceller, nullptr);
  root.join();
  EXPECT_EQ(cancelled, depth);
}

TEST(Scope, AStopCallbackThatCancelsAnotherThreadReachesItsChildrenAtOnce) {
  simulated([] {
    auto withChild = [](const std::function<void()>& child) {
      return startVirtual([child] {
        Scope scope;
        scope.fork(child);
        scope.join();
      });
    };
    std::stop_token otherChild;
    const auto other = withChild([&] {
      otherChild = this_thread::stopToken();
      this_thread::sleepUntil({});
    });
    const auto first = withChild([&] {
      const std::stop_callback callback(this_thread::stopToken(), [&] {
        other.cancel();
        EXPECT_TRUE(otherChild.stop_requested());
      });
      this_thread::sleepUntil({});
    });
    // A thread that had yet to park could see its cancellation before its callbacks have run.
    TestClock::settle();
    first.cancel();
    first.join();
    other.join();
  });
}

}  // namespace
}  // namespace weft::test
