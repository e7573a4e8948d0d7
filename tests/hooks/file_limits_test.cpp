// Files at the limit on their size, devices, and kernels that lack a call or get it wrong.

#include <sys/resource.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>

#include "high_number.hpp"
#include "stage.hpp"
#include "support/kernel_refusals.hpp"

namespace weft::test {
namespace {

constexpr off_t maxFileSize = 1 << 20;

// A fresh process has its stderr in a file, which stays below this.
void limitFileSize() {
  const rlimit limit{maxFileSize, maxFileSize};
  checked(setrlimit(RLIMIT_FSIZE, &limit));
}

Fd newFile(const Scratch& scratch, int flags) {
  return Fd(open((scratch / "").c_str(), O_RDWR | O_TMPFILE | flags, 0600));
}

// With O_DSYNC, another thread makes a virtual thread's write.
constexpr std::array waysToWrite{0, O_DSYNC, O_DSYNC | O_APPEND};

TEST(Conforms, AWritePastTheSizeLimitSignalsItsOwnThread) {
  if (underTsan) GTEST_SKIP() << "TSan puts handlers off";
  inFreshProcess([] {
    static thread_local volatile int own;
    static std::atomic<int> all;
    std::signal(SIGXFSZ, [](int) { own = own + 1, ++all; });
    limitFileSize();
    conforms([](Stage& stage) {
      const Scratch scratch;
      auto signals = [] { return std::pair(+own, all.load()); };
      all = 0;
      for (const int flags : waysToWrite) {
        const Fd file = newFile(scratch, flags);
        checked(ftruncate(file, maxFileSize - 2));
        lseek(file, 0, SEEK_END);
        NOTE(write(file, "text", 4));
        NOTE(write(file, "text", 4));
        NOTE(pwrite(file, "text", 4, maxFileSize));
        NOTE(std::pair(signals(), lseek(file, 0, SEEK_CUR)));
      }
    });
    onVirtual([] {
      const Scratch scratch;
      std::error_code error;
      File::open(scratch / "file", OpenMode::create).writeAt(maxFileSize, "text", 1h, error);
      EXPECT_EQ(error, std::errc::file_too_large);
      EXPECT_EQ(own, 1);
    });
  });
}

TEST(Conforms, AThreadThatBlocksSigxfszOnlyGetsTheError) {
  if (underTsan) GTEST_SKIP() << "TSan blocks no signal on its own threads";
  inFreshProcess([] {
    limitFileSize();
    onVirtual([] {
      const Scratch scratch;
      sigset_t blocked;
      sigemptyset(&blocked);
      sigaddset(&blocked, SIGXFSZ);
      pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
      for (const int flags : {0, O_DSYNC}) {
        const Fd file = newFile(scratch, flags);
        EXPECT_EQ(pwrite(file, "text", 4, maxFileSize) < 0 ? errno : 0, EFBIG);
        usleep(1000);
      }
    });
  });
}

TEST(Conforms, AHandlerMayCloseTheFileWhoseWriteSignalledIt) {
  if (underTsan) GTEST_SKIP() << "TSan puts handlers off";
  inFreshProcess([] {
    static std::atomic<int> file;
    std::signal(SIGXFSZ, [](int) { close(file); });
    limitFileSize();
    conforms([](Stage& stage) {
      const Scratch scratch;
      for (const int flags : {0, O_DSYNC}) {
        file = withHighNumber(newFile(scratch, flags)).release();
        NOTE(pwrite(file, "text", 4, maxFileSize));
        NOTE(fcntl(file, F_GETFD));
      }
    });
  });
}

// A read that must not wait stops short on these devices when another thread wants the core.
TEST(Conforms, LargeReadsOfEndlessDevicesAreWhole) {
  inFreshProcess([] {
    cpu_set_t oneCore;
    CPU_ZERO(&oneCore);
    CPU_SET(sched_getcpu(), &oneCore);
    checked(sched_setaffinity(0, sizeof oneCore, &oneCore));
    const std::jthread rival([](const std::stop_token& stop) {
      while (!stop.stop_requested()) std::this_thread::sleep_for(50us);
    });
    conforms([](Stage& stage) {
      std::vector<char> buffer(1 << 20, 'x');
      const std::array halves{iovec{buffer.data(), 300'000}, iovec{&buffer[300'000], 700'000}};
      for (const auto& [path, reads] :
           {std::pair("/dev/urandom", 2), {"/dev/full", 2}, {"/dev/zero", rounds(200)}}) {
        const Fd device(open(path, O_RDWR));
        for (int i = 0; i < reads; ++i) NOTE(read(device, buffer.data(), buffer.size()));
        NOTE(readv(device, halves.data(), halves.size()));
        NOTE(write(device, buffer.data(), 10));
        const Fd writeOnly(open(path, O_WRONLY));
        NOTE(read(writeOnly, buffer.data(), 1));
      }
      NOTE(std::ranges::count(buffer, 0));
    });
  });
}

void expectFilesToWork() {
  const Scratch scratch;
  const std::string path = scratch / "file";
  const std::string text = numbered(10'000);
  conforms([&](Stage& stage) {
    const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600));
    std::string back(text.size() + 10, '-');
    const std::array pieces{iovec{back.data(), 5}, iovec{back.data() + 5, back.size() - 5}};
    NOTE(pwrite(file, text.data(), text.size(), 0));
    NOTE(read(file, back.data(), 100));
    NOTE(readv(file, pieces.data(), pieces.size()));
    NOTE(read(file, back.data(), 100));
    NOTE(preadv(file, pieces.data(), pieces.size(), 0));
    NOTE(back.starts_with(text));
    NOTE(pwritev(file, pieces.data(), 1, 0));
    static const char* volatile unmapped = reinterpret_cast<const char*>(8);
    if (!sanitized) NOTE(open(unmapped, O_RDONLY));
  });
  onVirtual([&] {
    std::string back(text.size(), '-');
    EXPECT_EQ(File::open(path).readAt(0, back), text.size());
    EXPECT_EQ(back, text);
    EXPECT_EQ(File::open(path).stat().size, text.size());
  });
}

// See BUGS in readv(2).
TEST(AnOlderKernel, MayGiveNothingToAReadThatMustNotWait) {
  inFreshProcess([] {
    refuse(SCMP_SYS(preadv2), 0, scmp_arg_cmp{5, SCMP_CMP_MASKED_EQ, RWF_NOWAIT, RWF_NOWAIT});
    expectFilesToWork();
  });
}

TEST(AnOlderKernel, MayLackTheNewerFileCalls) {
  inFreshProcess([] {
    for (const int call :
         {SCMP_SYS(preadv2), SCMP_SYS(pwritev2), SCMP_SYS(statx), SCMP_SYS(openat2)}) {
      refuse(call, ENOSYS);
    }
    expectFilesToWork();
    conforms([](Stage& stage) {
      const Ends ends = pipeEnds();
      NOTE_WAITING(put(ends.far, "x"), take(ends.near, 1));
    });
  });
}

}  // namespace
}  // namespace weft::test
