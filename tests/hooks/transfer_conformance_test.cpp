// Reads and writes on each kind of stream.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <csignal>

#include "high_number.hpp"
#include "stage.hpp"

namespace weft::test {
namespace {

// It is not known to the compiler, which would warn of the call.
char* volatile badBuffer = reinterpret_cast<char*>(8);

struct Kind {
  const char* name;
  Ends (*make)();
};

void PrintTo(const Kind& kind, std::ostream* out) { *out << kind.name; }

class Stream : public testing::TestWithParam<Kind> {
 protected:
  void SetUp() override { std::signal(SIGPIPE, SIG_IGN); }

  static void run(const std::function<void(Stage&, Fd&, Fd&)>& scenario) {
    conforms([&](Stage& stage) {
      Ends ends = withHighNumber(GetParam().make());
      scenario(stage, ends.near, ends.far);
    });
  }
};

INSTANTIATE_TEST_SUITE_P(Conforms, Stream,
                         testing::Values(Kind{"Tcp", tcpEnds},
                                         Kind{"Unix", [] { return unixEnds(); }},
                                         Kind{"Pipe", pipeEnds}, Kind{"Fifo", fifoEnds},
                                         Kind{"Terminal", terminalEnds}),
                         testing::PrintToStringParamName());

TEST_P(Stream, AReadWaitsAndReturnsWhatThereIs) {
  run([](Stage& stage, Fd& near, Fd& far) {
    std::string text(8, '-');
    NOTE_WAITING(put(far, "hello"), read(near, text.data(), 3));
    NOTE(read(near, text.data() + 4, 4));
    NOTE(read(near, text.data(), 0));
    NOTE(text);
    const std::array pieces{iovec{text.data(), 2}, iovec{nullptr, 0}, iovec{text.data() + 3, 5}};
    NOTE_WAITING(put(far, "world"), readv(near, pieces.data(), 3));
    NOTE_WAITING(put(far, "W"), preadv2(near, pieces.data(), 3, -1, 0));
    NOTE(text);
    NOTE(fcntl(near, F_GETFL));
  });
}

TEST_P(Stream, AReadEndsWhenThePeerCloses) {
  run([](Stage& stage, Fd& near, Fd& far) {
    char byte = 0;
    // A terminal says EIO to a read in progress, and 0 to a later one.
    NOTE_WAITING(far.close(), (read(near, &byte, 1) <= 0) + (errno = 0));
    NOTE(read(near, &byte, 1));
  });
}

TEST_P(Stream, ABlockingWriteWritesEverything) {
  const std::string text = numbered(500'000);
  run([&](Stage& stage, Fd& near, Fd& far) {
    if (struct stat status{}; fstat(far, &status) == 0 && S_ISSOCK(status.st_mode))
      setOption(far, SO_SNDBUF, 100'000);
    std::string arrived;
    NOTE_WAITING(arrived = take(near, text.size()), write(far, text.data(), text.size()));
    EXPECT_TRUE(arrived == text);
    auto* bytes = const_cast<char*>(text.data());
    const std::array pieces{iovec{bytes, 7}, iovec{bytes + 7, 0}, iovec{bytes + 7, text.size() - 9},
                            iovec{bytes + text.size() - 2, 2}};
    NOTE_WAITING(arrived = take(near, text.size()), writev(far, pieces.data(), 4));
    EXPECT_TRUE(arrived == text);
  });
}

TEST_P(Stream, NonBlockingCallsDoNotWait) {
  std::string text = moreThanAnyBuffer();
  run([&](Stage& stage, Fd& near, Fd& far) {
    setNonBlocking(near);
    setNonBlocking(far);
    NOTE(read(near, text.data(), 1));
    NOTE(write(far, text.data(), text.size()) < std::ssize(text));
    NOTE(fcntl(far, F_GETFL));
  });
}

TEST_P(Stream, BadArgumentsFailAlike) {
  run([](Stage& stage, Fd& near, Fd& far) {
    char byte = 0;
    const iovec piece{&byte, 1};
    NOTE(write(far, badBuffer, 10));
    NOTE(pread(near, &byte, 1, 0));
    NOTE(pwrite(far, &byte, 1, 0));
    NOTE(preadv(near, &piece, 1, 0));
    NOTE(readv(near, &piece, 0));
    NOTE(fsync(far));
    put(far, "x");
    NOTE(read(near, badBuffer, 1));
    const int closed = near;
    near.close();
    NOTE(read(closed, &byte, 1));
    NOTE(write(-1, &byte, 1));
  });
}

// The descriptor has been waited on before, and its first file stays open and becomes ready.
TEST_P(Stream, ADescriptorThatWasReplacedIsTheNewFile) {
  const std::array<std::function<void(int, int)>, 3> replacements{
      [](int source, int target) { dup2(source, target); },
      [](int source, int target) {
        std::fclose(fdopen(target, "r"));
        fcntl(source, F_DUPFD, target);
      },
      [](int source, int target) { syscall(SYS_dup3, source, target, 0); }};
  for (const auto& replace : replacements) {
    run([&](Stage& stage, Fd& near, Fd& far) {
      char byte = 0;
      NOTE_WAITING(put(far, "a"), read(near, &byte, 1));
      pollfd entry{near, POLLIN, 0};
      NOTE(poll(&entry, 1, 1));
      const Fd first(dup(near));
      const Ends second = pipeEnds();
      replace(second.near, near);
      put(far, "b");
      NOTE(poll(&entry, 1, 1));
      NOTE_WAITING(put(second.far, "c"), read(near, &byte, 1));
      NOTE(byte);
      replace(first, near);
      NOTE(read(near, &byte, 1));
      NOTE_WAITING(put(far, "d"), read(near, &byte, 1));
    });
  }
}

TEST(Conforms, AWriteCutShortByItsReaderReturnsItsCount) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::string text = moreThanAnyBuffer();
  for (const auto make : {tcpEnds, +[] { return unixEnds(); }, pipeEnds, fifoEnds}) {
    conforms([&](Stage& stage) {
      Ends ends = make();
      auto partly = [&](long count) { return count > 0 && count < std::ssize(text); };
      auto closeWhenBegun = [&] {
        take(ends.near, 1);
        ends.near.close();
      };
      NOTE_WAITING(closeWhenBegun(), partly(write(ends.far, text.data(), text.size())));
      NOTE(write(ends.far, "x", 1));
    });
  }
}

TEST(Conforms, PipesHaveOneDirection) {
  conforms([](Stage& stage) {
    for (const Ends& ends : {pipeEnds(), fifoEnds()}) {
      char byte = 0;
      NOTE(read(ends.far, &byte, 1));
      NOTE(write(ends.near, &byte, 1));
      NOTE(recv(ends.near, &byte, 1, 0));
      NOTE(send(ends.far, &byte, 1, 0));
    }
  });
}

TEST(Conforms, TerminalLinesAndTimedReads) {
  conforms([](Stage& stage) {
    const Ends ends = terminalEnds();
    termios settings{};
    tcgetattr(ends.near, &settings);
    std::array<char, 16> text{};
    settings.c_cc[VMIN] = 0;
    settings.c_cc[VTIME] = 1;
    tcsetattr(ends.near, TCSANOW, &settings);
    NOTE(read(ends.near, text.data(), text.size()));
    settings.c_lflag |= ICANON;
    tcsetattr(ends.near, TCSANOW, &settings);
    put(ends.far, "one");
    NOTE_WAITING(put(ends.far, "\ntwo\n"), read(ends.near, text.data(), text.size()));
    NOTE(read(ends.near, text.data(), text.size()));
  });
}

TEST(Conforms, EventCounters) {
  conforms([](Stage& stage) {
    const Fd event(eventfd(0, 0));
    eventfd_t value = 0;
    NOTE_WAITING(eventfd_write(event, 5), eventfd_read(event, &value));
    NOTE(value);
    NOTE(read(event, &value, 4));
    NOTE(eventfd_write(event, UINT64_MAX));
    NOTE(eventfd_write(event, UINT64_MAX - 3));
    NOTE(eventfd_write(event, 1));
    NOTE_WAITING(eventfd_read(event, &value), eventfd_write(event, 5));
    NOTE(eventfd_write(event, UINT64_MAX - 6));
    NOTE_WAITING(eventfd_read(event, &value), eventfd_write(event, 1));
  });
}

TEST(Conforms, TimersWatchesAndDevices) {
  conforms([](Stage& stage) {
    std::array<char, 256> bytes{};
    const Fd timer(timerfd_create(CLOCK_MONOTONIC, 0));
    const itimerspec soon{{}, {0, 1}};
    NOTE_WAITING(timerfd_settime(timer, 0, &soon, nullptr), read(timer, bytes.data(), 8));

    const Scratch scratch;
    const Fd watch(inotify_init());
    inotify_add_watch(watch, (scratch / "").c_str(), IN_CREATE);
    NOTE_WAITING(mkdir((scratch / "new").c_str(), 0700), read(watch, bytes.data(), bytes.size()));

    for (const char* path : {"/dev/null", "/dev/zero", "/dev/full", "/dev/urandom"}) {
      const Fd device(open(path, O_RDWR));
      NOTE(read(device, bytes.data(), bytes.size()));
      NOTE(write(device, bytes.data(), 1));
    }
  });
}

}  // namespace
}  // namespace weft::test
