// Descriptors and files that several threads use at once.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>

#include "high_number.hpp"
#include "io/internal/hooks_api.hpp"
#include "support/descriptors.hpp"
#include "support/kernel_refusals.hpp"
#include "support/loopback.hpp"
#include "support/process_status.hpp"

namespace weft::test {
namespace {

int errorOfRead(int descriptor) {
  char byte = 0;
  return read(descriptor, &byte, 1) < 0 ? errno : 0;
}

// A thread counts as waiting a moment before the kernel knows of its wait.
bool isWatchedByEpoll(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  std::ostringstream inode;
  inode << " ino:" << std::hex << status.st_ino << ' ';
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    std::string text;
    std::getline(std::ifstream(entry.path()), text, '\0');
    if (text.find(inode.str()) != std::string::npos) return true;
  }
  return false;
}

TEST(ClosingUnderAParkedReader, FailsItAndLeavesTheNextFileAlone) {
  const std::vector<std::function<void(int)>> ways{
      close, [](int fd) { std::fclose(fdopen(fd, "r")); }, [](int fd) { close_range(fd, fd, 0); },
      [](int fd) { syscall(SYS_close, fd); }, [](int fd) { dup2(STDERR_FILENO, fd); }};
  if (underTsan) GTEST_SKIP() << "TSan rightly calls this a race";
  for (const auto& closeIt : ways) {
    const Ends old = withHighNumber(tcpEnds());
    const Ends next = pipeEnds();
    put(next.far, "x");
    const auto reader = startVirtual([&] { EXPECT_EQ(errorOfRead(old.near), EBADF); });
    awaitParked(reader);
    closeIt(old.near);
    dup2(next.near, old.near);
    reader.join();
    EXPECT_EQ(take(old.far, 1), "");
    EXPECT_EQ(take(old.near, 1), "x");
  }
}

TEST(ClosingUnderAParkedReader, IsNoticedByTheNextWaitEvenIfNoHookSawIt) {
  const Ends old = pipeEnds();
  const Ends next = pipeEnds();
  const auto first = startVirtual([&] { EXPECT_EQ(errorOfRead(old.near), EBADF); });
  awaitState([&] { return isWatchedByEpoll(old.near); });
  syscall(SYS_dup3, int{next.near}, int{old.near}, 0);
  const auto second = startVirtual([&] { EXPECT_EQ(take(old.near, 1), "x"); });
  first.join();
  put(next.far, "x");
  second.join();
}

// The flush holds fclose between its beginning and the kernel's close.
TEST(AWaitThatBeginsDuringAClose, Fails) {
  if (underTsan) GTEST_SKIP() << "TSan rightly calls this a race";
  Ends ends = withHighNumber(unixEnds());
  const int number = ends.near.release();
  std::string buffer = moreThanAnyBuffer();
  const std::string text(buffer.size() / 2, '.');
  FILE* stream = fdopen(number, "w");
  ASSERT_EQ(std::setvbuf(stream, buffer.data(), _IOFBF, buffer.size()), 0);
  std::fputc('.', stream);
  std::fputs(text.c_str(), stream);
  const std::jthread closer([stream] { EXPECT_EQ(std::fclose(stream), 0); });
  EXPECT_EQ(take(ends.far, 1), ".");

  const auto reader = startVirtual([number] { EXPECT_EQ(errorOfRead(number), EBADF); });
  awaitState([number] { return isWatchedByEpoll(number); });
  EXPECT_EQ(take(ends.far, buffer.size()).size(), text.size());
  reader.join();
}

// The filter stands for a close between a call's first try and its look at O_NONBLOCK.
TEST(ClosingAfterACallsFirstTry, DoesNotMakeItSayEagain) {
  inFreshProcess([] {
    const Ends ends = unixEnds();
    fill(ends.near);
    onVirtual([] {});
    refuse(SCMP_SYS(fcntl), EBADF,
           scmp_arg_cmp{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(int{ends.near}), 0});
    onVirtual([&] {
      EXPECT_EQ(errorOfRead(ends.near), EBADF);
      EXPECT_EQ(send(ends.near, "x", 1, 0) < 0 ? errno : 0, EBADF);
    });
  });
}

TEST(ClosingUnderAPoll, EndsIt) {
  if (underTsan) GTEST_SKIP() << "TSan rightly calls this a race";
  for (int round = 0; round < 50; ++round) {
    Fd set(epoll_create1(0));
    Ends ends = pipeEnds();
    const auto first = startVirtual([number = int{set}] {
      epoll_event event{};
      EXPECT_EQ(epoll_wait(number, &event, 1, -1) < 0 ? errno : 0, EBADF);
    });
    const auto second = startVirtual([number = int{ends.near}] {
      pollfd entry{number, POLLIN, 0};
      EXPECT_EQ(poll(&entry, 1, -1), 1);
      EXPECT_EQ(entry.revents, POLLNVAL);
    });
    awaitParked(first);
    awaitParked(second);
    set.close();
    ends.near.close();
    first.join();
    second.join();
  }
}

TEST(ClosingAStreamInMemory, FailsNobody) {
  inFreshProcess([] {
    const Ends ends = pipeEnds();
    dup2(ends.near, STDIN_FILENO);
    const auto reader = startVirtual([] { EXPECT_EQ(errorOfRead(STDIN_FILENO), 0); });
    awaitParked(reader);
    char* text = nullptr;
    std::size_t size = 0;
    std::fclose(open_memstream(&text, &size));
    std::free(text);
    put(ends.far, "x");
    reader.join();
  });
}

TEST(ClosingUnderAFileWrite, LeavesTheNextFileAlone) {
  if (underTsan) GTEST_SKIP() << "TSan rightly calls this a race";
  const Scratch scratch;
  for (int round = 0; round < 40; ++round) {
    Fd first(open((scratch / "first").c_str(), O_WRONLY | O_CREAT | O_DSYNC, 0600));
    const Fd next(open((scratch / "next").c_str(), O_WRONLY | O_CREAT, 0600));
    const int number = first;
    const auto writer = startVirtual([number] { EXPECT_EQ(pwrite(number, "x", 1, 0), 1); });
    awaitState([&] { return writer.state() == ThreadState::waiting || writer.joinFor(0s); });
    first.close();
    const Fd reused(fcntl(next, F_DUPFD, number));
    writer.join();
  }
  EXPECT_EQ(std::filesystem::file_size(scratch / "next"), 0U);
}

TEST(ClosingUnderAFileWrite, DoesNotNeedTheWritersCarrier) {
  if (underTsan) GTEST_SKIP() << "TSan calls this a race";
  const Scratch scratch;
  const Fd file(open((scratch / "file").c_str(), O_WRONLY | O_CREAT | O_DSYNC, 0600));
  const Fd same(dup(file));
  std::atomic<bool> done = false;
  inParallel(2, [&](int role) {
    while (role == 0 && !done) put(file, "x");
    for (int round = 0; role == 1 && round < 40; ++round, this_thread::yield()) {
      const NoParking guard;
      EXPECT_EQ(dup2(same, file), file);
    }
    done = true;
  });
}

TEST(RotatingALogByDup2, LosesNothing) {
  if (underTsan) GTEST_SKIP() << "TSan calls this a race";
  const Scratch scratch;
  auto openNumber = [&](int number) {
    return Fd(open((scratch / std::to_string(number)).c_str(), O_WRONLY | O_CREAT, 0600));
  };
  const Fd log = openNumber(0);
  std::atomic<bool> done = false;
  std::atomic<std::size_t> written = 0;
  constexpr int files = 20;
  inParallel(5, [&](int index) {
    for (; index != 0 && !done; written += 5) put(log, "line\n");
    for (int number = 1; index == 0 && number < files; ++number) {
      dup2(openNumber(number), log);
      awaitState([&, before = written.load()] { return written > before + 20; });
    }
    done = true;
  });
  std::string all;
  for (int number = 0; number < files; ++number) {
    const std::string path = scratch / std::to_string(number);
    all += take(Fd(open(path.c_str(), O_RDONLY)), std::filesystem::file_size(path));
  }
  EXPECT_EQ(all.size(), written);
  EXPECT_EQ(all.find('\0'), std::string::npos);
}

TEST(Select, DoesNotSpinOnAHangUpThatItIgnores) {
  Ends ends = pipeEnds();
  const Ends other = pipeEnds();
  ends.far.close();
  const auto waiter = startVirtual([&] {
    fd_set readable{};
    fd_set urgent{};
    FD_SET(int{other.near}, &readable);
    FD_SET(int{ends.near}, &urgent);
    EXPECT_EQ(select(FD_SETSIZE, &readable, nullptr, &urgent, nullptr), 1);
  });
  awaitState([&] { return isWatchedByEpoll(other.near); });
  EXPECT_FALSE(isWatchedByEpoll(ends.near));
  put(other.far, "x");
  waiter.join();
}

TEST(OneSocket, AReaderAndAWriterBothProceed) {
  const Ends ends = tcpEnds();
  const std::string text = numbered(rounds(20'000'000));
  inParallel(4, [&](int role) {
    const int socket = role % 2 ? ends.near : ends.far;
    if (role < 2) return put(socket, text);
    EXPECT_TRUE(take(socket, text.size()) == text);
  });
}

TEST(OneListener, AcceptorsOfBothKindsNeverHoldACarrier) {
  Listening listener;
  std::atomic<int> accepted = 0;
  auto serve = [&] {
    for (int peer = 0; (peer = accept(listener.socket, nullptr, nullptr)) >= 0; ++accepted)
      close(peer);
  };
  const std::jthread ordinary(serve);
  auto pool = newVirtualThreadPool();
  for (int i = 0; i < 8; ++i) pool.submit(serve);
  onVirtual([&] {
    for (int i = 0; i < rounds(500); ++i) EXPECT_EQ(take(listener.connected(), 1), "");
  });
  awaitState([&] { return accepted == rounds(500); });
  shutdown(listener.socket, SHUT_RDWR);
}

// The hooked accept tries too seldom to meet this race in a short test.
TEST(OneListener, ATryToAcceptReturnsIfAnotherTakesItsClient) {
  Listening listener;
  // False if the carrier has no ring.
  const auto tryToAccept = [&] {
    const std::optional<long> peer = detail::tryAccept(listener.socket, nullptr, nullptr, 0);
    if (peer >= 0) close(static_cast<int>(*peer));
    return peer.has_value();
  };
  std::atomic<int> tries = 0;
  std::atomic<bool> done = false;
  inParallel(2, [&](int role) {
    if (role == 0) {
      for (; !done; ++tries) {
        tryToAccept();
        this_thread::yield();
      }
      return;
    }
    const Deadline end = 100ms;
    for (int round = 0; round < 1000 && !end.passed(); ++round) {
      const Fd client = listener.connected();
      if (!tryToAccept()) break;
      awaitState([&, before = tries.load()] { return tries != before; });
    }
    done = true;
  });
}

TEST(OnePipe, ManyReadersGetEachByteOnce) {
  for (const auto make : {pipeEnds, fifoEnds, terminalEnds}) {
    const Ends ends = make();
    std::atomic<int> sum = 0;
    inParallel(51, [&](int index) {
      for (char byte = 1; index == 50 && byte <= 50; ++byte) put(ends.far, {&byte, 1});
      if (index < 50) sum += take(ends.near, 1)[0];
    });
    EXPECT_EQ(sum, 50 * 51 / 2);
  }
}

TEST(WeftsOwnSocket, MayAlsoBePolled) {
  Connection connection;
  for (int round = 0; round < 3; ++round) {
    const auto reader = startVirtual([&] { EXPECT_EQ(readSome(connection.near), "x"); });
    awaitParked(reader);
    onVirtual([&] {
      pollfd entry{connection.near.nativeHandle(), POLLIN, 0};
      EXPECT_EQ(poll(&entry, 1, 1), 0);
    });
    connection.far.writeAll("x");
    reader.join();
  }
}

TEST(AVeryHighDescriptor, Works) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const Ends ends = pipeEnds();
  const Fd high(dup2(ends.near, static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1 << 20)) - 1));
  const auto reader = startVirtual([&] { EXPECT_EQ(take(high, 1), "x"); });
  awaitParked(reader);
  put(ends.far, "x");
  reader.join();
}

TEST(WithoutPidfdsOrRoomForWatches, CallsStillEnd) {
  inFreshProcess([] {
    onVirtual([] {});
    refuse(SCMP_SYS(pidfd_open), ENOSYS);
    refuse(SCMP_SYS(epoll_ctl), ENOSPC);
    onVirtual([] {
      const Ends ends = tcpEnds();
      setOption(ends.near, SO_RCVTIMEO, timeval{0, 2000});
      EXPECT_EQ(errorOfRead(ends.near), EAGAIN);
      pollfd entry{ends.near, POLLIN, 0};
      std::thread writer([&] { put(ends.far, "x"); });
      EXPECT_EQ(poll(&entry, 1, -1), 1);
      writer.join();
    });
  });
}

TEST(OneFile, WritersThatShareItsPositionLoseNothing) {
  for (const int mode : {0, O_APPEND, O_DSYNC}) {
    const Scratch scratch;
    const Fd file(open((scratch / "log").c_str(), O_WRONLY | O_CREAT | mode, 0600));
    const int each = mode == O_DSYNC ? 5 : rounds(200);
    auto writeLines = [&] {
      for (int i = 0; i < each; ++i) put(file, "a whole line\n");
    };
    std::thread ordinary(writeLines);
    inParallel(9, [&](int) { writeLines(); });
    ordinary.join();
    std::ifstream lines(scratch / "log");
    int count = 0;
    for (std::string line; std::getline(lines, line); ++count) ASSERT_EQ(line, "a whole line");
    EXPECT_EQ(count, 10 * each);
  }
}

// A lease makes each open wait in the kernel, as a slow disk would.
TEST(ASlowDisk, DelaysNobodyElseAndTakesABoundedNumberOfThreads) {
  inFreshProcess([] {
    configure({.carriers = 1, .maxBlockingThreads = 64});
    configure({.maxSpareCarriers = 0});  // They would blur the count.
    std::signal(SIGIO, SIG_IGN);
    const Scratch scratch;
    const std::string path = scratch / "file";
    const Fd holder(open(path.c_str(), O_RDONLY | O_CREAT, 0600));
    checked(fcntl(holder, F_SETLEASE, F_RDLCK));
    onVirtual([] {});
    const long before = lastingOsThreadCount();
    std::vector<VirtualThread> writers(150);
    for (auto& writer : writers)
      writer = startVirtual([&] { EXPECT_TRUE(std::ofstream(path, std::ios::app) << 'x'); });
    for (const auto& writer : writers) awaitParked(writer);
    awaitState([&] { return lastingOsThreadCount() >= before + 64; });
    onVirtual([] { std::this_thread::sleep_for(20ms); });
    EXPECT_EQ(lastingOsThreadCount(), before + 64);
    EXPECT_EQ(runtimeStats().blockingThreads == 0, runtimeStats().ioMode == IoMode::uring);
    fcntl(holder, F_SETLEASE, F_UNLCK);
    for (const auto& writer : writers) writer.join();
    EXPECT_EQ(std::filesystem::file_size(path), writers.size());
  });
}

}  // namespace
}  // namespace weft::test
