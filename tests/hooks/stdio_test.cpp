// Many threads on one stream, and streams that block their carrier.

#include <stdio_ext.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdarg>
#include <iostream>
#include <utility>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" int __fprintf_chk(FILE*, int, const char*, ...);
extern "C" int __printf_chk(int, const char*, ...);
extern "C" char* __fgets_chk(char*, size_t, int, FILE*);
extern "C" size_t __fread_chk(void*, size_t, size_t, size_t, FILE*);
// NOLINTEND(bugprone-reserved-identifier)

namespace weft::test {
namespace {

// A stream's holder may be in the kernel, and so may a waiter that has found its lock unmarked.
constexpr int holderAndSentry = 2;

using Threads = std::vector<VirtualThread>;

Threads startEach(int count, const std::function<void(int)>& body) {
  Threads threads;
  for (int i = 0; i < count; ++i) threads.push_back(startVirtual([=] { body(i); }));
  return threads;
}

void awaitAllParkedBut(int inKernel, const Threads& threads) {
  awaitState([&] {
    return std::ranges::count_if(threads, [](const VirtualThread& thread) {
             return thread.state() != ThreadState::waiting;
           }) <= inKernel;
  });
}

void joinAll(const Threads& threads) {
  for (const VirtualThread& thread : threads) thread.join();
}

void expectOthersToProgress() {
  onVirtual([] {
    for (int i = 0; i < 5; ++i) std::this_thread::sleep_for(1ms);
  });
}

/// Starts a crowd in `call`. All but `inKernel` must park, and all must end after `release`.
void expectCrowdToPark(int count, int inKernel, const std::function<void(int)>& call,
                       const std::function<void()>& release) {
  const std::size_t poolThreads = runtimeStats().blockingThreads;
  const Threads threads = startEach(count, call);
  awaitAllParkedBut(inKernel, threads);
  expectOthersToProgress();
  EXPECT_LE(runtimeStats().blockingThreads, poolThreads);
  // Those that stood in for carriers which a busy machine held up retire.
  awaitState([&] { return std::cmp_less_equal(runtimeStats().spareCarriers, inKernel); });
  release();
  joinAll(threads);
}

/// Puts another file behind a standard stream's descriptor while it lives.
class Redirection {
 public:
  Redirection(FILE* stream, int to) : stream_(stream), saved_(dup(fileno(stream))) {
    std::fflush(stream);
    checked(dup2(to, fileno(stream)));
  }
  ~Redirection() {
    std::fflush(stream_);
    dup2(saved_, fileno(stream_));
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;

 private:
  FILE* stream_;
  Fd saved_;
};

/// An unbuffered stream whose writes call `onWrite`.
class CookieStream {
 public:
  explicit CookieStream(std::function<void(std::string_view)> onWrite)
      : onWrite_(std::move(onWrite)), stream_(fopencookie(this, "w", {{}, write, {}, {}})) {
    setvbuf(stream_, nullptr, _IONBF, 0);
  }
  ~CookieStream() { std::fclose(stream_); }
  CookieStream(const CookieStream&) = delete;
  CookieStream& operator=(const CookieStream&) = delete;

  operator FILE*() const { return stream_; }

 private:
  static ssize_t write(void* self, const char* data, size_t size) {
    static_cast<CookieStream*>(self)->onWrite_({data, size});
    return static_cast<ssize_t>(size);
  }

  std::function<void(std::string_view)> onWrite_;
  FILE* stream_;
};

/// A virtual thread that holds the stream with `flockfile`, and is parked until `release`.
class StreamHolder {
 public:
  explicit StreamHolder(FILE* stream)
      : thread_(startVirtual([this, stream] {
          flockfile(stream);
          held_.countDown();
          gate_.wait();
          funlockfile(stream);
        })) {
    held_.wait();
  }

  void release() {
    gate_.countDown();
    thread_.join();
  }

 private:
  Latch held_{1};
  Latch gate_{1};
  VirtualThread thread_;
};

void printWithList(const char* format, ...) {
  va_list list;
  va_start(list, format);
  std::vfprintf(stdout, format, list);
  va_end(list);
}

// Each writes two bytes.
const std::vector<void (*)()> waysToPrint{
    [] { std::printf("%d\n", 1); },
    [] { std::fprintf(stdout, "%d\n", 2); },
    [] { __printf_chk(1, "%d\n", 3); },
    [] { __fprintf_chk(stdout, 1, "%d\n", 4); },
    [] { printWithList("%d\n", 5); },
    [] { std::fputs("6\n", stdout); },
    [] { std::fwrite("7\n", 1, 2, stdout); },
    [] { std::puts("8"); },
    [] { std::putc('9', stdout), std::putchar('\n'); },
    [] { std::cout << 0 << std::endl; },
};

// Each reads two bytes, or returns false.
const std::vector<bool (*)(FILE*)> waysToRead{
    [](FILE* from) { return std::fgets(std::array<char, 3>().data(), 3, from) != nullptr; },
    [](FILE* from) { return __fgets_chk(std::array<char, 3>().data(), 3, 3, from) != nullptr; },
    [](FILE* from) { return std::fread(std::array<char, 2>().data(), 2, 1, from) == 1; },
    [](FILE* from) { return __fread_chk(std::array<char, 2>().data(), 2, 2, 1, from) == 1; },
    [](FILE* from) { return std::getc(from) == '\n' && std::fgetc(from) == '\n'; },
    [](FILE* from) { return std::fscanf(from, "%2c", std::array<char, 2>().data()) == 1; },
};

TEST(ALockedStream, ParksEveryKindOfCall) {
  const std::vector<void (*)(FILE*)> narrow{
      [](FILE* s) { std::fprintf(s, "%d", 1); },
      [](FILE* s) { __fprintf_chk(s, 1, "%d", 1); },
      [](FILE* s) { std::fputs("text", s); },
      [](FILE* s) { std::putc('x', s); },
      [](FILE* s) { std::fflush(s); },
      [](FILE* s) { std::ungetc(EOF, s); },
      [](FILE* s) { std::fseek(s, 0, SEEK_END); },
      [](FILE* s) { std::clearerr(s); },
      [](FILE* s) { flockfile(s), funlockfile(s); },
      [](FILE* s) {
        char* line = nullptr;
        std::size_t size = 0;
        EXPECT_EQ(getline(&line, &size, s), -1);
        std::free(line);
      },
  };
  const std::vector<void (*)(FILE*)> wide{
      [](FILE* s) { std::putwc(L'x', s); },
      [](FILE* s) { std::getwc(s); },
      [](FILE* s) { std::ungetwc(WEOF, s); },
      [](FILE* s) { std::fwprintf(s, L"%d", 1); },
      [](FILE* s) { EXPECT_EQ(std::fwscanf(s, L"%*d"), EOF); },
  };
  auto check = [](const auto& calls) {
    FILE* stream = std::fopen("/dev/null", "r+");
    StreamHolder holder(stream);
    expectCrowdToPark(
        100, 0, [&](int i) { calls[i % calls.size()](stream); }, [&] { holder.release(); });
    std::fclose(stream);
  };
  check(narrow);
  check(wide);
  check(waysToRead);
}

TEST(ALockedStream, IsRecursiveAndRefusesATry) {
  CookieStream stream([](std::string_view) {});
  onVirtual([&] {
    constexpr int depth = 300;
    for (int i = 0; i < depth; ++i) i % 2 ? flockfile(stream) : void(ftrylockfile(stream));
    std::fputs("text", stream);
    for (int i = 1; i < depth; ++i) funlockfile(stream);
    onVirtual([&] { EXPECT_NE(ftrylockfile(stream), 0); });
    std::thread([&] { EXPECT_NE(ftrylockfile(stream), 0); }).join();
    funlockfile(stream);
  });
  ASSERT_EQ(ftrylockfile(stream), 0);
  funlockfile(stream);
}

TEST(ALockedStream, IsNotWaitedForIfItsCallersDoTheLocking) {
  CookieStream stream([](std::string_view) {});
  __fsetlocking(stream, FSETLOCKING_BYCALLER);
  StreamHolder holder(stream);
  onVirtual([&] { std::fputs("text", stream); });
  holder.release();
}

TEST(ALockedStream, ParksItsCloserAndCanBeClosedByItsHolder) {
  FILE* stream = std::fopen("/dev/null", "w");
  StreamHolder holder(stream);
  const auto closer = startVirtual([&] { EXPECT_EQ(std::fclose(stream), 0); });
  awaitParked(closer);
  onVirtual([] {
    FILE* other = std::fopen("/dev/null", "w");
    flockfile(other);
    EXPECT_EQ(std::fclose(other), 0);
  });
  holder.release();
  closer.join();
}

TEST(ALockedStream, IsFreeInTheChildOfAFork) {
  if (sanitized) GTEST_SKIP() << "a sanitizer's own locks may be held in the child";
  FILE* stream = std::fopen("/dev/null", "w");
  StreamHolder holder(stream);
  const auto waiter = startVirtual([&] { std::fputs("parent", stream); });
  awaitParked(waiter);
  onVirtual([&] {
    const pid_t child = fork();
    if (child == 0) _exit(std::fputs("child", stream) >= 0 && std::fclose(stream) == 0 ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
  holder.release();
  waiter.join();
  std::fclose(stream);
}

TEST(ALockedStream, IsNotKeptForEverByAHolderThatLocksAgain) {
  CookieStream stream([](std::string_view) { std::this_thread::sleep_for(100us); });
  std::atomic<bool> done = false;
  inParallel(2, [&](int role) {
    while (role == 0 && !done) std::fputs("again", stream);
    for (int i = 0; role == 1 && i < 5; ++i, this_thread::yield()) std::fputs("once", stream);
    done = true;
  });
}

TEST(ACookiesCallback, MayWaitWhileOthersPark) {
  Latch gate(1);
  std::atomic<std::size_t> written = 0;
  CookieStream stream([&](std::string_view text) { gate.wait(), written += text.size(); });
  auto print = [&] { std::fprintf(stream, "%d\n", 1); };
  const auto holder = startVirtual(print);
  awaitParked(holder);
  expectCrowdToPark(
      100, 0, [&](int) { print(); }, [&] { gate.countDown(); });
  holder.join();
  EXPECT_EQ(written, 2U * 101);
}

TEST(ACookiesCallback, MayThrowOrEndItsThread) {
  if (underTsan) GTEST_SKIP() << "TSan allows pthread_exit only on an OS thread";
  const std::vector<void (*)()> waysToLeave{[] { throw std::range_error("from a callback"); },
                                            [] { pthread_exit(nullptr); }};
  for (const auto leave : waysToLeave) {
    Latch gate(1);
    std::atomic<bool> first = true;
    CookieStream stream([&](std::string_view) {
      if (first.exchange(false)) gate.wait(), leave();
    });
    auto print = [&] {
      const volatile auto put = std::fputs;  // Clang assumes that a direct call never throws.
      try {
        put("text", stream);
      } catch (const std::range_error&) {
      }
    };
    const auto leaver = startVirtual(print);
    awaitParked(leaver);
    expectCrowdToPark(
        10, 0, [&](int) { print(); }, [&] { gate.countDown(); });
    leaver.join();
  }
}

TEST(AStreamOfBothKindsOfThread, KeepsEachGroupOfCallsTogether) {
  FILE* stream = std::tmpfile();
  const int each = rounds(500);
  auto print = [&](int id) {
    for (int i = 0; i < each; ++i) {
      std::fprintf(stream, "%d %d\n", id, id);
      flockfile(stream);
      std::fprintf(stream, "%d ", id);
      if (i % 16 == 0) std::this_thread::yield();
      std::fprintf(stream, "%d\n", id);
      funlockfile(stream);
    }
  };
  {
    const std::jthread first(print, -1);
    const std::jthread second(print, -2);
    inParallel(18, print);
  }
  std::rewind(stream);
  int lines = 0;
  for (int left = 0, right = 0; std::fscanf(stream, "%d %d", &left, &right) == 2; ++lines) {
    ASSERT_EQ(left, right);
  }
  EXPECT_EQ(lines, 20 * 2 * each);
  std::fclose(stream);
}

TEST(ABlockedStream, ThatAnOrdinaryThreadHoldsTakesOneOsThread) {
  CookieStream stream([](std::string_view) {});
  flockfile(stream);
  expectCrowdToPark(
      100, 1, [&](int) { std::fputs("text", stream); }, [&] { funlockfile(stream); });
}

TEST(ABlockedStream, IsPassedOnWhenItsOrdinaryReaderIsCancelled) {
  Ends pipe = pipeEnds();
  FILE* stream = fdopen(pipe.near.release(), "r");
  std::thread reader([&] { std::fgetc(stream); });
  awaitState([&] { return ftrylockfile(stream) != 0 || (funlockfile(stream), false); });
  expectCrowdToPark(
      100, 1, [&](int) { EXPECT_EQ(std::fgetc(stream), 'x'); },
      [&] {
        pthread_cancel(reader.native_handle());
        reader.join();
        put(pipe.far, std::string(100, 'x'));
      });
  std::fclose(stream);
}

TEST(ABlockedStream, ParksThousandsOfPrinters) {
  const Ends pipe = pipeEnds();
  const std::size_t filled = fill(pipe.far);
  const int count = crowd(2000);
  std::string printed;
  {
    const Redirection redirection(stdout, pipe.far);
    auto print = [](int i) {
      waysToPrint[i % waysToPrint.size()]();
      std::fflush(stdout);
    };
    expectCrowdToPark(count, holderAndSentry, print,
                      [&] { printed = take(pipe.near, filled + 2 * count).substr(filled); });
  }
  for (const char digit : std::string("0123456789")) {
    EXPECT_EQ(std::ranges::count(printed, digit), count / 10) << digit;
  }
}

TEST(ABlockedStream, ParksThousandsOfReaders) {
  Ends pipe = pipeEnds();
  FILE* stream = fdopen(pipe.near.release(), "r");
  const int count = crowd(2000);
  expectCrowdToPark(
      count, holderAndSentry,
      [&](int i) { EXPECT_TRUE(waysToRead[i % waysToRead.size()](stream)); },
      [&] { put(pipe.far, std::string(2 * count, '\n')); });
  std::fclose(stream);
}

TEST(ABlockedStream, LetsVirtualThreadsFeedCinAndDrainCout) {
  const Ends input = pipeEnds();
  const Ends output = pipeEnds();
  const std::string text = numbered(300'000);
  std::string echoed;
  {
    const Redirection in(stdin, input.near);
    const Redirection out(stdout, output.far);
    const auto echo = startVirtual([] {
      std::string line;
      std::getline(std::cin, line);
      std::cout << line << std::endl;
    });
    onVirtual([&] {
      expectOthersToProgress();
      put(input.far, text + '\n');
      expectOthersToProgress();
      echoed = take(output.near, text.size() + 1);
    });
    echo.join();
  }
  EXPECT_TRUE(echoed == text + '\n');
}

// No child ends until all have started, and a virtual thread has seen that.
TEST(ABlockedStream, OfEachOfManyChildrenIsReadAtTheSameTime) {
  Ends event = pipeEnds();
  checked(fcntl(event.far, F_SETFD, FD_CLOEXEC));
  const std::string command = "read line </dev/fd/" + std::to_string(event.near) + "; echo done";
  const int count = sanitized ? 20 : 50;
  Latch started(count);
  const Threads readers = startEach(count, [&](int) {
    FILE* child = popen(command.c_str(), "r");
    started.countDown();
    ASSERT_NE(child, nullptr);
    std::array<char, 8> line{};
    EXPECT_STREQ(std::fgets(line.data(), line.size(), child), "done\n");
    EXPECT_EQ(pclose(child), 0);
  });
  onVirtual([&] {
    started.wait();
    put(event.far, std::string(count, '\n'));
  });
  joinAll(readers);
}

TEST(ALingeringClose, LetsAVirtualThreadReadWhatItWaitsFor) {
  std::vector<Ends> connections;
  std::vector<std::size_t> sent;
  for (int i = 0; i < 3; ++i) {
    const Ends& ends = connections.emplace_back(tcpEnds());
    setOption(ends.far, SO_LINGER, linger{1, 3600});
    sent.push_back(fill(ends.far));
  }
  Latch closing(3);
  const Threads closers = startEach(3, [&](int i) {
    closing.countDown();
    connections[i].far.close();
  });
  onVirtual([&] {
    closing.wait();
    expectOthersToProgress();
    for (int i = 0; i < 3; ++i) EXPECT_EQ(take(connections[i].near, sent[i] + 1).size(), sent[i]);
  });
  joinAll(closers);
}

}  // namespace
}  // namespace weft::test
