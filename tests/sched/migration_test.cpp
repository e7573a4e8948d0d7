// This file is always optimised: the danger lies in what the compiler keeps across a call.

#include "support/migration.hpp"

#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <map>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

thread_local int ownNumber = 0;

// Has the compiler keep a value in a register or a stack slot up to here.
template <class T>
T kept(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Asks afresh, which the compiler never would.
[[gnu::noinline]] bool isOwn(const int* errorNumber, pthread_t self) {
  int* (*const volatile errnoNow)() = __errno_location;
  pthread_t (*const volatile selfNow)() = pthread_self;
  return errorNumber == errnoNow() && self == selfNow();
}

TEST_F(Migration, AThreadThatHoldsAThreadLocalAddressMovesWithIt) {
  expectToMoveInBody([](const auto& park) {
    *kept(&ownNumber) = 3;
    const int* errorNumber = kept(&errno);
    const pthread_t self = kept(pthread_self());
    park();
    EXPECT_TRUE(isOwn(errorNumber, self));
    EXPECT_EQ(ownNumber, 3);
  });
}

TEST_F(Migration, AfterOrdinaryCode) {
  expectToMoveInBody([](const auto& park) {
    std::map<int, std::string> map{{1, std::string(100, 'x')}};
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%zu", map[1].size());
    park();
    EXPECT_STREQ(text.data(), "100");
  });
}

TEST_F(Migration, InWaitsThatEndByThemselves) {
  Semaphore never(0);
  auto pool = newVirtualThreadPool();
  expectToMoveInRepeated([] { this_thread::yield(); });
  expectToMoveInRepeated([] { this_thread::checkpoint(); });
  expectToMoveInRepeated([] { this_thread::sleepFor(1ms); });
  expectToMoveInRepeated([&] { EXPECT_FALSE(never.tryAcquireFor(1ms)); });
  expectToMoveInRepeated([] { startVirtual([] {}).join(); });
  expectToMoveInRepeated([&] { pool.submit([] {}).get(); });
  expectToMoveInRepeated([] { blocking([] {}); });
}

TEST_F(Migration, InLocksAndChannels) {
  Mutex mutex;
  mutex.lock();
  expectToMoveInWait([&] { const std::lock_guard held(mutex); }, [&] { mutex.unlock(); });

  ConditionVariable changed;
  bool ready = false;
  auto wait = [&] {
    std::unique_lock held(mutex);
    changed.wait(held, [&] { return ready; });
  };
  expectToMoveInWait(wait, [&] {
    const std::lock_guard held(mutex);
    ready = true;
    changed.notifyOne();
  });

  Latch latch(1);
  expectToMoveInWait([&] { latch.wait(); }, [&] { latch.countDown(); });
  Channel<int> channel(0);
  expectToMoveInWait([&] { channel.send(1); }, [&] { channel.receive(); });
  expectToMoveInWait([&] { channel.receive(); }, [&] { channel.send(1); });
  auto pool = newVirtualThreadPool();
  expectToMoveInWait([&] { pool.awaitTermination({}); }, [&] { pool.shutdown(); });
}

TEST_F(Migration, InSockets) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  const std::string address = addressOf(listener);
  Connection pair(listener);
  expectToMoveInWait([&] { readSome(pair.far); }, [&] { pair.near.writeAll("x"); });
  expectToMoveInWait([&] { listener.accept(); }, [&] { TcpStream::connect(address); });

  const std::string flood(16 << 20, 'x');
  auto write = [&] {
    pair.near.writeAll(flood);
    pair.near.shutdownWrite();
  };
  expectToMoveInWait(write, [&] {
    std::error_code quiet;
    for (std::string part(1 << 16, ' '); pair.far.read(part, quiet) > 0;) {
    }
  });

  const std::string byName = "localhost:" + std::to_string(listener.port());
  expectToMoveInRepeated([&] { TcpStream::connect(byName); });
}

TEST_F(Migration, APinnedThreadWaitsForItsCarrierWhileOthersGoOn) {
  Hogs hogs;
  Semaphore gate(0);
  auto pinnedThread = async([&] {
    const Pinned pinned;
    hogs.takeMyCarrier();
    gate.acquire();
    return hogs.onTakenCarrier();
  });
  awaitState([&] { return hogs.holding(); });
  gate.release();
  onVirtual([] { this_thread::sleepFor(10ms); });
  EXPECT_FALSE(pinnedThread.ready());
  hogs.letGo();
  EXPECT_TRUE(pinnedThread.get());
}

TEST_F(Migration, EachThreadKeepsItsOwnVariablesWhileTheCarriersAllSteal) {
  const auto before = runtimeStats().migrations;
  std::atomic<int> wrong = 0;
  while (runtimeStats().migrations < before + rounds(1000)) {
    inParallel(16, [&](int index) {
      for (int i = 0; i < 200; ++i) {
        ownNumber = errno = index * 1000 + i;
        i % 8 == 0 ? this_thread::sleepFor(10us) : this_thread::yield();
        if (errno != index * 1000 + i || ownNumber != errno || !isOwn(&errno, pthread_self()))
          ++wrong;
      }
    });
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace weft::test
