// Notifies, timeouts, cancellations and destructors, aimed at one another.

#include <random>

#include "support/harness.hpp"

namespace weft::test {
namespace {

class Jitter {
 public:
  explicit Jitter(int seed) : random_(seed) {}
  std::chrono::nanoseconds operator()(std::chrono::nanoseconds longest = 50us) {
    return std::chrono::nanoseconds(random_() % longest.count());
  }

 private:
  std::minstd_rand random_;
};

// Runs `consume` on one short-lived thread after another, each cancelled at a random moment.
void consumeUnderFire(int seed, const std::atomic<bool>& done,
                      const std::function<void(Deadline)>& consume) {
  for (Jitter jitter(seed); !done;) {
    const auto consumer = startVirtual([&consume, patience = jitter()] {
      for (;;) {
        consume(patience);
        this_thread::yield();
      }
    });
    this_thread::sleepFor(jitter(200us));
    consumer.cancel();
    consumer.join();
  }
}

// Each product must be consumed before the next is made, so a lost one hangs the test.
void race(const std::function<void()>& produce, const std::function<bool(Deadline)>& consume) {
  constexpr int products = rounds(2000);
  std::atomic<int> consumed = 0;
  std::atomic<bool> done = false;
  Semaphore taken(0);
  auto consumers = async([&] {
    inParallel(3, [&](int index) {
      consumeUnderFire(index + 1, done, [&](Deadline deadline) {
        if (!consume(deadline)) return;
        ++consumed;
        taken.release();
      });
    });
  });
  Jitter jitter(99);
  for (int i = 0; i < products; ++i) {
    spinFor(jitter());
    produce();
    taken.acquire();
  }
  done = true;
  consumers.get();
  EXPECT_EQ(consumed, products);
}

TEST(WakeRace, NoPermitIsLostOrInvented) {
  Semaphore permits(0);
  race([&] { permits.release(); },
       [&](Deadline deadline) { return permits.tryAcquireFor(deadline); });
  EXPECT_FALSE(permits.tryAcquireFor(0s));
}

TEST(WakeRace, NoItemIsLostOrRepeated) {
  for (const std::size_t capacity : {0, 1}) {
    Channel<int> channel(capacity);
    int sent = 0;
    std::atomic<int> expected = 0;
    race([&] { channel.send(sent++); },
         [&](Deadline) {
           const auto item = channel.receive();
           EXPECT_EQ(item, expected++);
           return true;
         });
  }
}

// One waiter stays for good. A notification that goes to another that is leaving would strand it.
TEST(WakeRace, NoNotificationIsLostToAWaiterThatIsLeaving) {
  Mutex mutex;
  ConditionVariable changed;
  Jitter jitter(5);
  for (int i = 0; i < rounds(2000); ++i) {
    bool ready = false;
    auto leaver = async([&, patience = jitter()] {
      std::unique_lock held(mutex);
      if (changed.waitFor(held, patience, [&] { return ready; })) changed.notifyOne();
    });
    auto stayer = async([&] {
      std::unique_lock held(mutex);
      changed.wait(held, [&] { return ready; });
    });
    spinFor(jitter());
    if (i % 2 == 0) leaver.cancel();
    {
      const std::lock_guard held(mutex);
      ready = true;
    }
    changed.notifyOne();
    stayer.get();
    leaver.wait();
  }
}

TEST(WakeRace, MainStartsAndJoinsWithRandomGaps) {
  Jitter jitter(7);
  int ran = 0;
  for (int i = 0; i < rounds(10'000); ++i) {
    startVirtual([&] { ++ran; }).join();
    if (i % 4 == 0) spinFor(jitter(i % 64 == 0 ? 100us : 10us));
  }
  EXPECT_EQ(ran, rounds(10'000));
}

// The memory is overwritten too, so that a late touch shows without a sanitizer.
template <class T>
void freeAfterWait(auto wake, auto wait, auto... arguments) {
  auto once = [&] {
    for (int i = 0; i < rounds(2000); ++i) {
      auto bytes = std::make_unique<std::array<unsigned char, sizeof(T)>>();
      T* object = ::new (bytes->data()) T(arguments...);
      const auto waker = startVirtual([=] { wake(*object); });
      wait(*object);
      object->~T();
      bytes->fill(0xA5);
      if (sanitized) bytes.reset();
      waker.join();
      ASSERT_TRUE(!bytes || std::count(bytes->begin(), bytes->end(), 0xA5) == sizeof(T));
    }
  };
  once();
  onVirtual(once);
}

TEST(FreeAfterWait, Latch) {
  freeAfterWait<Latch>([](Latch& it) { it.countDown(); }, [](Latch& it) { it.wait(); }, 1);
}

TEST(FreeAfterWait, Semaphore) {
  freeAfterWait<Semaphore>([](Semaphore& it) { it.release(); }, [](Semaphore& it) { it.acquire(); },
                           0);
}

TEST(FreeAfterWait, Channel) {
  using Ch = Channel<int>;
  freeAfterWait<Ch>([](Ch& it) { it.send(1); }, [](Ch& it) { it.receive(); }, 1);
  freeAfterWait<Ch>([](Ch& it) { it.close(); }, [](Ch& it) { it.receive(); }, 1);
}

TEST(FreeAfterWait, MutexAndConditionVariable) {
  struct Signal {
    Mutex mutex;
    ConditionVariable changed;
    bool done = false;
  };
  freeAfterWait<Signal>(
      [](Signal& it) {
        const std::lock_guard held(it.mutex);
        it.done = true;
        it.changed.notifyOne();
      },
      [](Signal& it) {
        std::unique_lock held(it.mutex);
        it.changed.wait(held, [&] { return it.done; });
      });
}

TEST(FreeAfterWait, Future) {
  onVirtual([] {
    for (int i = 0; i < rounds(5000); ++i) {
      ASSERT_EQ(*async([i] { return std::make_unique<int>(i); }).get(), i);
    }
  });
}

}  // namespace
}  // namespace weft::test
