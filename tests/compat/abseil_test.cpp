#include <absl/base/internal/sysinfo.h>
#include <absl/synchronization/blocking_counter.h>
#include <absl/synchronization/internal/create_thread_identity.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

class Abseil : public OnBothKinds {};
RUN_ON_BOTH_KINDS(Abseil);

TEST_P(Abseil, MutexExcludesWhileItsHolderBlocks) {
  constexpr int roundCount = 3;
  absl::Mutex mutex;
  SlowCounter counter;
  onThreads(threadCount, [&](int) {
    for (int round = 0; round < roundCount; ++round) {
      {
        const absl::MutexLock writing(&mutex);
        counter.increment();
      }
      const absl::ReaderMutexLock reading(&mutex);
      const int before = counter.value();
      blockBriefly();
      EXPECT_EQ(counter.value(), before);
    }
  });
  EXPECT_EQ(counter.value(), threadCount * roundCount);
}

// The turn goes from the last thread to the first, so most of them have to wait for it.
TEST_P(Abseil, CondVarAndAwaitPassATurnAround) {
  absl::Mutex mutex;
  absl::CondVar changed;
  int turn = threadCount - 1;
  onThreads(threadCount, [&](int index) {
    const auto isMine = [&] { return turn == index; };
    const absl::MutexLock held(&mutex);
    if (index % 2 == 0) {
      mutex.Await(absl::Condition(&isMine));
    } else {
      while (!isMine()) changed.Wait(&mutex);
    }
    EXPECT_EQ(turn--, index);
    changed.SignalAll();
  });
  EXPECT_EQ(turn, -1);
}

TEST_P(Abseil, NotificationReleasesAllWaitersAfterTheirTimeouts) {
  absl::Notification ready;
  absl::BlockingCounter timedOut(threadCount);
  int published = 0;
  onThreads(threadCount + 1, [&](int index) {
    if (index == threadCount) {
      timedOut.Wait();
      published = 42;
      return ready.Notify();
    }
    EXPECT_FALSE(ready.WaitForNotificationWithTimeout(absl::Milliseconds(1)));
    timedOut.DecrementCount();
    ready.WaitForNotification();
    EXPECT_EQ(published, 42);
  });
}

// The identity is a thread's entry in the queue of a Mutex. A key's destructor hands it on to a
// later thread, which is why there are two waves.
TEST_P(Abseil, IdentitiesAndIdsDifferAndStayWithTheirThread) {
  using absl::base_internal::GetCachedTID;
  using absl::synchronization_internal::GetOrCreateCurrentThreadIdentity;
  for (int wave = 0; wave < 2; ++wave) {
    std::vector<const void*> identities(threadCount);
    Ints ids(threadCount);
    Meeting allAlive(threadCount);
    onThreads(threadCount, [&](int index) {
      identities[index] = GetOrCreateCurrentThreadIdentity();
      ids[index] = GetCachedTID();
      allAlive.attend();
      EXPECT_EQ(GetOrCreateCurrentThreadIdentity(), identities[index]);
      EXPECT_EQ(GetCachedTID(), ids[index]);
    });
    EXPECT_EQ(countDistinct(identities), threadCount);
    EXPECT_EQ(countDistinct(ids), threadCount);
  }
}

}  // namespace
}  // namespace weft::test
