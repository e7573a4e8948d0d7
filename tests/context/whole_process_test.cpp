// Calls in which glibc deals with every thread, made while virtual threads run.

#include <err.h>
#include <grp.h>
#include <link.h>
#include <malloc.h>
#include <resolv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "modules.hpp"
#include "support/harness.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

thread_local int marker = 0;

/// Virtual threads that start, switch, allocate and end while this lives.
class Bustle {
 public:
  ~Bustle() {
    done_ = true;
    driver_.join();
  }

 private:
  std::atomic<bool> done_ = false;
  VirtualThread driver_ = startVirtual([this] {
    while (!done_) {
      inParallel(40, [](int index) {
        const std::string own(100, static_cast<char>(marker = index));
        this_thread::yield();
        EXPECT_EQ(own.back(), marker);
      });
    }
  });
};

TEST(WholeProcess, ChangesItsIdsFromAnyThread) {
  inFreshProcess([] {
    const Bustle bustle;
    const auto keepIds = [] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(seteuid(geteuid()) | setgid(getgid()), 0);
    };
    keepIds();
    inParallel(4, [&](int) { keepIds(); });
    if (geteuid() != 0) return;

    onVirtual([] { EXPECT_EQ(setegid(54321), 0); });
    EXPECT_EQ(getegid(), 54321U);
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string status;
      std::getline(std::ifstream(task.path() / "status"), status, '\0');
      EXPECT_TRUE(status.empty() || contains(status, "\t54321\t"));
    }
    EXPECT_EQ(setegid(getgid()), 0);
  });
}

TEST(WholeProcess, ForksOnAVirtualThreadWhichTheChildGoesOnAs) {
  if (sanitized) GTEST_SKIP() << "a sanitizer's own locks may be held in the child";
  const Bustle bustle;
  inParallel(20, [](int index) {
    marker = index;
    const pid_t child = fork();
    if (child == 0) {
      bool right = marker == index && gettid() == getpid();
      // Enough stacks for glibc to reuse and unmap those of the parent's threads.
      std::array<std::thread, 8> threads;
      for (auto& thread : threads) thread = std::thread([] { std::vector<int>(1000, marker); });
      for (auto& thread : threads) thread.join();
      right = right && seteuid(geteuid()) == 0 && sched_getcpu() >= 0;
      _exit(right ? 0 : 1);
    }
    int status = -1;
    blocking([&] { waitpid(child, &status, 0); });
    EXPECT_EQ(status, 0);
  });
}

TEST(WholeProcess, AThreadMayWaitWhileItListsTheLibraries) {
  std::atomic<int> inside = 0;
  inParallel(8, [&](int) {
    dl_iterate_phdr(
        [](dl_phdr_info*, std::size_t, void* data) {
          auto& count = *static_cast<std::atomic<int>*>(data);
          EXPECT_EQ(++count, 1);
          this_thread::sleepFor(1ms);
          --count;
          return 1;
        },
        &inside);
  });
  EXPECT_EQ(dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return 7; }, nullptr), 7);
}

TEST(WholeProcess, ExitRunsTheCallersDestructorsAndStopsOtherThreadsBeforeStatics) {
  expectExit(3, "leaving\nown, stopped$", [] {
    static std::atomic<long> steps = 0;
    startVirtual([] {
      for (;; ++steps) this_thread::yield();
    });
    onVirtual([] { thread_local const std::string usesUpItsNotice(40, 'x'); });
    onVirtual([] {
      static const OnDestruction late([] {
        const long before = steps;
        spinFor(20ms);
        std::cerr << (steps == before ? "stopped" : "running");
      });
      thread_local const OnDestruction own([] { std::cerr << "own, "; });
      errx(3, "leaving");  // Its call of `exit` passes no hook.
    });
  });
}

TEST(Memory, StaysFlatWhileShortThreadsUseMallocAVariableAndAKey) {
  if (sanitized) GTEST_SKIP() << "a sanitizer holds freed memory back";
  inFreshProcess([] {
    static pthread_key_t key;
    pthread_key_create(&key, free);
    const auto run = [](int batches) {
      onVirtual([batches] {
        for (int batch = 0; batch < batches; ++batch) {
          inParallel(100, [](int index) {
            thread_local std::string text;
            text.assign(200, 'x');
            pthread_setspecific(key, malloc(100));
            if (index % 10 == 0) this_thread::yield();
          });
        }
      });
    };
    run(500);
    const auto before = footprintBytes();
    run(3000);
    EXPECT_LT(footprintBytes(), before + (4 << 20));  // A leak of 16 bytes a thread would be more.
  });
}

TEST(Memory, OfLibcsOwnStateAndOfLateModulesComesBack) {
  if (sanitized) GTEST_SKIP() << "a sanitizer holds freed memory back";
  SKIP_WITHOUT_LOADER();
  inFreshProcess([] {
    const LateModule module("dynamic");
    const auto burstAndRest = [&] {
      Latch all(1000);
      inParallel(1000, [&](int) {
        EXPECT_NE(strerror(-2), strsignal(-2));
        EXPECT_EQ(dlsym(RTLD_DEFAULT, "noSuchSymbol"), nullptr);
        EXPECT_EQ(res_init(), 0);
        module.number() = 1;
        all.countDown();
        all.wait();
      });
      const auto kept = 20 * (runtimeStats().carriers + 4) * (std::size_t{4} << 20);
      while (runtimeStats().stackBytesReserved > kept) this_thread::sleepFor(20ms);
      return mallinfo2().uordblks;
    };
    const std::size_t before = burstAndRest();
    burstAndRest();
    EXPECT_LT(burstAndRest(), before + 100'000);
  });
}

}  // namespace
}  // namespace weft::test
