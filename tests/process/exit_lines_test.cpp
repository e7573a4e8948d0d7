// Whatever virtual threads are doing when the process exits, each line reaches its file once.
// Run these with --gtest_repeat for more than the few runs that fit into the suite.

#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <fstream>
#include <future>
#include <iostream>
#include <mutex>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

constexpr int minLines = 200;

// The exiting process writes numbered lines to the file. With `total`, exactly that many. The file
// is in memory, since an exit waits only so long for a disk.
void expectEachLineOnce(const std::function<void(const std::string& path)>& program,
                        std::optional<int> total = {}) {
  const char* variable = "WEFT_TEST_LINES";
  const Fd memory(memfd_create("lines", 0));
  const std::string own = "/proc/self/fd/" + std::to_string(memory);
  setenv(variable, own.c_str(), 0);  // The child of a death test keeps its parent's.
  const std::string path = std::getenv(variable);
  expectExit(3, "^$", [&] {
    program(path);
    std::exit(3);
  });
  unsetenv(variable);
  std::ifstream file(path);
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) ASSERT_EQ(line, std::to_string(count));
  EXPECT_GE(count, minLines);
  EXPECT_EQ(count, total.value_or(count));
}

void writeLines(std::ostream& stream) {
  for (int i = 0; i < minLines; ++i) stream << i << '\n';
}

// Four threads call `log` with the next number, without pause, from now on.
void keepLogging(const std::function<void(int)>& log, std::mutex& mutex) {
  static std::atomic<int> next = 0;
  static Latch enough(1);
  for (int i = 0; i < 4; ++i) {
    startVirtual([log, &mutex] {
      for (;; this_thread::checkpoint()) {
        const std::lock_guard held(mutex);
        log(next);
        if (++next == minLines) enough.countDown();
      }
    });
  }
  enough.wait();
}

// TSan does not see that the stop orders these threads before the destructors.
class ExitAmongWriters : public testing::Test {
  void SetUp() override {
    if (underTsan) GTEST_SKIP() << "the threads and the destructors share a stream on purpose";
  }
};

TEST_F(ExitAmongWriters, OfAStaticOfstream) {
  expectEachLineOnce([](const std::string& path) {
    static std::mutex mutex;
    static std::ofstream file(path);
    keepLogging([](int number) { file << number << std::endl; }, mutex);
  });
}

TEST_F(ExitAmongWriters, OfALoggerWhoseDestructorTakesItsLock) {
  expectEachLineOnce([](const std::string& path) {
    static std::mutex mutex;
    static std::ofstream file(path);
    static const OnDestruction closes([] {
      const std::lock_guard held(mutex);
      file.close();
    });
    keepLogging([](int number) { file << std::to_string(number) + '\n'; }, mutex);
  });
}

TEST_F(ExitAmongWriters, OfAStdioStream) {
  expectEachLineOnce([](const std::string& path) {
    static std::mutex mutex;
    FILE* file = std::fopen(path.c_str(), "w");
    keepLogging([file](int number) { std::fprintf(file, "%d\n", number); }, mutex);
  });
}

TEST(ExitLosesNoLine, OfAWriterThreadThatADestructorJoins) {
  expectEachLineOnce(
      [](const std::string& path) {
        static std::ofstream file(path);
        static Channel<int> lines(minLines);
        static const auto writer = startVirtual([] {
          while (const std::optional<int> line = lines.receive()) file << *line << std::endl;
        });
        static const OnDestruction joins([] { lines.close(), writer.join(); });
        for (int i = 0; i < minLines; ++i) lines.send(i);
      },
      minLines);
}

TEST(ExitLosesNoLine, OfAWriterThreadThatADestructorAwaitsThroughTheStandardLibrary) {
  expectEachLineOnce(
      [](const std::string& path) {
        static std::ofstream file(path);
        static Latch closing(1);
        static std::promise<void> written;
        startVirtual([] { closing.wait(), writeLines(file), written.set_value(); });
        static const OnDestruction awaits([] { closing.countDown(), written.get_future().wait(); });
      },
      minLines);
}

TEST(ExitLosesNoLine, WhileThreadsCompute) {
  expectEachLineOnce(
      [](const std::string& path) {
        static std::ofstream file(path);
        static std::atomic<int> begun = 0;
        writeLines(file);
        for (int i = 0; i < 2; ++i) {
          startVirtual([] {
            for (++begun; begun > 0;) {
            }
          });
        }
        awaitState([] { return begun == 2; });
      },
      minLines);
}

// An OS thread that does this keeps glibc 2.38 and later from ending the process.
TEST(ExitLosesNoLine, WhileThreadsReadStdin) {
  if (underTsan) GTEST_SKIP() << "TSan flushes all streams at exit, and so waits for the reader";
  expectEachLineOnce(
      [](const std::string& path) {
        static std::ofstream file(path);
        std::array<int, 2> silent{};
        ASSERT_EQ(pipe(silent.data()), 0);
        dup2(silent[0], STDIN_FILENO);
        writeLines(file);
        startVirtual([] { std::cin.get(); });
        startVirtual([] { blocking([] { return std::getchar(); }); });
        awaitState([] { return ftrylockfile(stdin) != 0 || (funlockfile(stdin), false); });
      },
      minLines);
}

TEST(ExitLosesNoLine, OfTasksThatAStaticExecutorHasAccepted) {
  expectEachLineOnce(
      [](const std::string& path) {
        static auto pool = newVirtualThreadPool({.maxRunning = 1});
        static std::ofstream destroyedBeforeThePool(path);
        // Few tasks, since all must end within the exit's two seconds.
        constexpr int linesEach = minLines / 4;
        for (int first = 0; first < minLines; first += linesEach) {
          pool.submit([first] {
            this_thread::sleepFor(1ms);
            for (int i = first; i < first + linesEach; ++i) destroyedBeforeThePool << i << '\n';
          });
        }
      },
      minLines);
}

TEST(ExitLosesNoLine, OfATaskThatADestructorTellsToFinish) {
  expectEachLineOnce(
      [](const std::string& path) {
        static std::ofstream file(path);
        static Latch closing(1);
        static auto pool = newVirtualThreadPool();
        static const OnDestruction tells([] { closing.countDown(); });
        pool.submit([] { closing.wait(), writeLines(file); });
      },
      minLines);
}

}  // namespace
}  // namespace weft::test
