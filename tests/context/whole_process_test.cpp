// Calls in which glibc deals with every thread, made while virtual threads run.

#include <err.h>
#include <grp.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "modules.hpp"
#include "sched/src/base/kernel.hpp"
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
      for (int i = 0; i < 5; ++i) EXPECT_EQ(seteuid(geteuid()) | setgid(getgid()), 0);
    };
    keepIds();
    inParallel(4, [&](int) { keepIds(); });
    if (geteuid() != 0) return;

    onVirtual([] { EXPECT_EQ(setegid(54321), 0); });
    EXPECT_EQ(getegid(), 54321U);
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      // glibc leaves out a thread that is ending.
      awaitState([&] {
        std::string status;
        std::getline(std::ifstream(task.path() / "status"), status, '\0');
        return status.empty() || contains(status, "\t54321\t");
      });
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
      // qemu-user aborts if the child of a program with threads starts one.
      std::vector<std::thread> threads(isEmulated() ? 0 : 8);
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
        // A carrier that had no CPU at the exit still goes on to its next switch.
        std::cerr << (steps <= before + 1 ? "stopped" : "running");
      });
      thread_local const OnDestruction own([] { std::cerr << "own, "; });
      errx(3, "leaving");  // Its call of `exit` passes no hook.
    });
  });
}

// glibc frees the cache of a spare that ends, and the contexts that it ran still point to it.
TEST(WholeProcess, ThreadsAllocateAfterTheSpareCarrierThatRanThemHasEnded) {
  inFreshProcess([] {
    const auto allocate = [](int index) {
      return std::vector<std::string>(20, std::string(100, static_cast<char>(index)));
    };
    const auto carriers = static_cast<int>(runtimeStats().carriers);
    const long threadsBefore = lastingOsThreadCount();
    std::atomic<std::uint32_t> open = 0;
    std::atomic<int> blocked = 0;
    auto blockers = async([&] {
      inParallel(carriers, [&](int) {
        const NoParking staysOnItsCarrier;
        for (++blocked; open == 0;) detail::futexWait(open, 0);
      });
    });
    awaitState([&] { return blocked == carriers; });
    Latch ranOnSpare(50);
    Latch spareEnded(1);
    auto users = async([&] {
      inParallel(50, [&](int index) {
        allocate(index);
        const Strings kept = allocate(index);
        ranOnSpare.countDown();
        spareEnded.wait();
        EXPECT_EQ(kept, allocate(index));
      });
    });
    ranOnSpare.wait();
    open = 1;
    detail::futexWake(&open, INT32_MAX);
    blockers.get();
    while (lastingOsThreadCount() > threadsBefore) this_thread::sleepFor(5ms);
    spareEnded.countDown();
    users.get();
  });
}

// The carriers contend for the lock of glibc's list of threads, with each other and with glibc.
TEST(WholeProcess, MakesContextsInABurstWhileOsThreadsComeAndGo) {
  const std::jthread starter([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::thread([] {}).join();
  });
  constexpr int count = sanitized ? 200 : 4000;
  Barrier all(count);
  inParallel(4, [&](int) {
    inParallel(count / 4, [&](int index) {
      EXPECT_EQ(std::exchange(marker, index), 0);
      all.arriveAndWait();
      EXPECT_EQ(marker, index);
    });
  });
}

}  // namespace
}  // namespace weft::test
