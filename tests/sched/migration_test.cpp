// This file is always optimised: the danger lies in what the compiler keeps across a call.

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <map>

#include "support/fate.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

thread_local int carriersNumber = 0;

// Has the compiler keep a value in a register or a stack slot up to here.
template <class T>
T kept(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

TEST_F(Migration, AThreadThatHoldsAThreadLocalAddressStays) {
  EXPECT_EQ(Fate::stayed, fateOfBody([](const auto& park) {
              int* address = kept(&errno);
              park();
              kept(address);
            }));
  EXPECT_EQ(Fate::stayed, fateOfBody([](const auto& park) {
              int* address = kept(&carriersNumber);
              park();
              kept(address);
            }));
  EXPECT_EQ(Fate::stayed, fateOfBody([](const auto& park) {
              const pthread_t self = kept(pthread_self());
              park();
              kept(self);
            }));
}

// In a process of its own: the blocks lie among other heap objects, so they could tie later tests'
// threads by a pointer to what was there before.
TEST_F(Migration, SoDoesOneThatHoldsAVariableOfALibraryLoadedJustNow) {
  inFreshProcess([] {
    onVirtual([] {});
    void* module = dlopen(LATE_MODULE, RTLD_NOW);
    ASSERT_NE(module, nullptr) << dlerror();
    auto* variable = reinterpret_cast<int* (*)()>(dlsym(module, "lateVariable"));
    // Several times: a carrier may know of the library without having a block for it yet.
    for (int i = 0; i < 10; ++i) {
      EXPECT_EQ(Fate::stayed, fateOfBody([&](const auto& park) {
                  int* address = variable();
                  park();
                  EXPECT_EQ(kept(address), variable());
                }));
    }
    if (!sanitized) {
      EXPECT_EQ(Fate::moved, fateOfBody([](const auto& park) { park(); }));
    }
  });
}

TEST_F(Movable, AfterOrdinaryCode) {
  EXPECT_EQ(Fate::moved, fateOfBody([](const auto& park) {
              std::map<int, std::string> map{{1, std::string(100, 'x')}};
              std::array<char, 32> text{};
              std::snprintf(text.data(), text.size(), "%zu", map[1].size());
              park();
              EXPECT_STREQ(text.data(), "100");
            }));
}

[[gnu::noinline]] void litterStack() {
  std::array<int*, 200> litter{};
  litter.fill(&errno);
  asm volatile("" : : "r"(litter.data()) : "memory");
}

TEST_F(Movable, WhateverItsStacksLastOwnerLeft) {
  for (int i = 0; i < 5; ++i) {
    Latch all(64);
    inParallel(64, [&](int) {
      all.countDown();
      all.wait();
      litterStack();
    });
    EXPECT_EQ(Fate::moved, fateOfBody([](const auto& park) {
                std::array<char, 1500> uninitialised;
                asm volatile("" : : "r"(uninitialised.data()) : "memory");
                park();
                asm volatile("" : : "r"(uninitialised.data()) : "memory");
              }));
  }
}

TEST_F(Movable, InWaitsThatEndByThemselves) {
  Semaphore never(0);
  auto pool = newVirtualThreadPool();
  EXPECT_EQ(Fate::moved, fateOfRepeated([] { this_thread::yield(); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([] { this_thread::checkpoint(); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([] { this_thread::sleepFor(1ms); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([&] { EXPECT_FALSE(never.tryAcquireFor(1ms)); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([] { startVirtual([] {}).join(); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([&] { pool.submit([] {}).get(); }));
  EXPECT_EQ(Fate::moved, fateOfRepeated([] { blocking([] {}); }));
}

TEST_F(Movable, InLocksAndChannels) {
  Mutex mutex;
  mutex.lock();
  EXPECT_EQ(Fate::moved,
            fateOfWait([&] { const std::lock_guard held(mutex); }, [&] { mutex.unlock(); }));

  ConditionVariable changed;
  bool ready = false;
  auto wait = [&] {
    std::unique_lock held(mutex);
    changed.wait(held, [&] { return ready; });
  };
  EXPECT_EQ(Fate::moved, fateOfWait(wait, [&] {
              const std::lock_guard held(mutex);
              ready = true;
              changed.notifyOne();
            }));

  Latch latch(1);
  EXPECT_EQ(Fate::moved, fateOfWait([&] { latch.wait(); }, [&] { latch.countDown(); }));
  Channel<int> channel(0);
  EXPECT_EQ(Fate::moved, fateOfWait([&] { channel.send(1); }, [&] { channel.receive(); }));
  EXPECT_EQ(Fate::moved, fateOfWait([&] { channel.receive(); }, [&] { channel.send(1); }));
  auto pool = newVirtualThreadPool();
  EXPECT_EQ(Fate::moved, fateOfWait([&] { pool.awaitTermination({}); }, [&] { pool.shutdown(); }));
}

TEST_F(Movable, InSockets) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  const std::string address = addressOf(listener);
  Connection pair(listener);
  EXPECT_EQ(Fate::moved, fateOfWait([&] { readSome(pair.far); }, [&] { pair.near.writeAll("x"); }));
  EXPECT_EQ(Fate::moved,
            fateOfWait([&] { listener.accept(); }, [&] { TcpStream::connect(address); }));

  const std::string flood(16 << 20, 'x');
  auto write = [&] {
    pair.near.writeAll(flood);
    pair.near.shutdownWrite();
  };
  EXPECT_EQ(Fate::moved, fateOfWait(write, [&] {
              std::error_code quiet;
              for (std::string part(1 << 16, ' '); pair.far.read(part, quiet) > 0;) {
              }
            }));

  const std::string byName = "localhost:" + std::to_string(listener.port());
  EXPECT_EQ(Fate::moved, fateOfRepeated([&] { TcpStream::connect(byName); }));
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

// Asks afresh, which the compiler never would.
[[gnu::noinline]] bool isThisCarriers(const int* errnoAddress, const int* variable) {
  int* (*const volatile errnoNow)() = __errno_location;
  asm volatile("" ::: "memory");
  return errnoAddress == errnoNow() && variable == &carriersNumber;
}

TEST_F(Migration, NoThreadEverUsesAnotherCarriersCopyWhileTheyAllSteal) {
  const auto before = runtimeStats();
  std::atomic<int> wrong = 0;
  auto stoleEnough = [&] {
    const auto now = runtimeStats();
    return now.migrations > before.migrations + rounds(500) &&
           now.refusedMigrations > before.refusedMigrations + rounds(500);
  };
  while (!stoleEnough()) {
    inParallel(16, [&](int index) {
      auto wait = [&](int i) { i % 8 == 0 ? this_thread::sleepFor(10us) : this_thread::yield(); };
      if (index % 2 == 0) {
        for (int i = 0; i < 200; ++i) wait(i);
        return;
      }
      for (int i = 0; i < 200; ++i) {
        errno = index * 1000 + i;
        int* variable = kept(&carriersNumber);
        wait(i);
        if (errno != index * 1000 + i || !isThisCarriers(&errno, variable)) ++wrong;
      }
    });
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace weft::test
