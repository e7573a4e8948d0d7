// Which file calls are made on the carrier, and that callers cannot tell.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

/// Makes the kernel hold each `write` of `line` until this lets it go on, as a slow disk would. A
/// ring's writes pass. Make it in a fresh process, before the runtime starts.
class WatchedDisk {
 public:
  static constexpr std::string_view line =
      "a line whose length no other write of these tests has\n";

  WatchedDisk() : listener_(listen()) {
    std::thread([this] { serve(); }).detach();
  }

  /// Whether the caller's own carrier makes the write. `meanwhile` runs while that is held.
  bool writesOnCarrier(
      int file, const std::function<void()>& meanwhile = [] {}) {
    const Pinned pinned;
    meanwhile_ = &meanwhile;
    carrier_ = osThreadId();
    EXPECT_EQ(write(file, line.data(), line.size()), line.size());
    return carrier_.exchange(0) == 0;
  }

  /// Returns once a write has waited.
  void stall(int file) {
    awaitState([&] { return writesOnCarrier(file, [] { std::this_thread::sleep_for(6ms); }); });
  }

 private:
  static int listen() {
    std::array<sock_filter, 6> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, line.size(), 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return checked(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
  }

  void serve() {
    for (seccomp_notif call{};; call = {}) {
      if (ioctl(listener_, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
      if (static_cast<int>(call.pid) == carrier_) {
        (*meanwhile_.load())();
        carrier_ = 0;
      }
      seccomp_notif_resp goOn{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
      ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &goOn);
    }
  }

  int listener_;
  std::atomic<int> carrier_ = 0;
  std::atomic<const std::function<void()>*> meanwhile_ = nullptr;
};

void onWatchedDisk(const std::function<void(WatchedDisk&, const Scratch&)>& body) {
  inFreshProcess([&] {
    static WatchedDisk disk;
    const Scratch scratch;
    onVirtual([&] { body(disk, scratch); });
  });
}

Fd openToWrite(const std::string& path, int flags = 0) {
  return Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0700));
}

TEST(AFileWrite, IsMadeOnTheCarrierUnlessItIsSynchronous) {
  onWatchedDisk([](WatchedDisk& disk, const Scratch& scratch) {
    EXPECT_TRUE(disk.writesOnCarrier(openToWrite(scratch / "buffered")));
    EXPECT_TRUE(disk.writesOnCarrier(openToWrite(scratch / "appended", O_APPEND)));
    EXPECT_FALSE(disk.writesOnCarrier(openToWrite(scratch / "synchronous", O_APPEND | O_DSYNC)));
  });
}

// In these loops, a round fails if the machine stalls it until the file is no longer slow.

TEST(ASlowFile, LeavesTheCarrierAndComesBackWithNothingLost) {
  onWatchedDisk([](WatchedDisk& disk, const Scratch& scratch) {
    const Fd file = openToWrite(scratch / "log");
    put(file, "a line that makes the descriptor known\n");
    do {
      disk.stall(file);
    } while (disk.writesOnCarrier(file));
    awaitState([&] { return disk.writesOnCarrier(file); });

    EXPECT_EQ(lseek(file, 0, SEEK_CUR), std::filesystem::file_size(scratch / "log"));
    std::ifstream log(scratch / "log");
    std::string line;
    std::getline(log, line);
    while (std::getline(log, line)) ASSERT_EQ(line + '\n', WatchedDisk::line);
  });
}

TEST(ASlowFile, IsKnownByItselfAndNotByItsNumber) {
  onWatchedDisk([](WatchedDisk& disk, const Scratch& scratch) {
    const Fd file = openToWrite(scratch / "slow", O_APPEND);
    const Fd other = openToWrite(scratch / "other", O_APPEND);
    do {
      disk.stall(file);
    } while (disk.writesOnCarrier(openToWrite(scratch / "slow", O_APPEND)));
    checked(dup2(other, file));
    EXPECT_TRUE(disk.writesOnCarrier(file));
  });
}

TEST(ASlowFile, DelaysNobodyEvenInItsFirstCall) {
  onWatchedDisk([](WatchedDisk& disk, const Scratch& scratch) {
    EXPECT_TRUE(disk.writesOnCarrier(openToWrite(scratch / "log"),
                                     [] { onVirtual([] { std::this_thread::sleep_for(1ms); }); }));
  });
}

// The write stands for one whose thread needs the handler's carrier to go on.
TEST(AFileWrite, IsNotWaitedForByAHandlerOnACarrierThatReplacesItsDescriptor) {
  if (underTsan) GTEST_SKIP() << "TSan puts handlers off";
  onWatchedDisk([](WatchedDisk& disk, const Scratch& scratch) {
    static const Fd file = openToWrite(scratch / "log");
    static const Fd same(dup(file));
    static std::atomic<bool> replaced;
    std::signal(SIGPROF, [](int) { replaced = dup2(same, file) == file; });
    EXPECT_TRUE(disk.writesOnCarrier(file, [] { onVirtual([] { raise(SIGPROF); }); }));
    EXPECT_TRUE(replaced);
  });
}

TEST(TheNumberOfAWrittenFile, ParksAsAPipeOnceItIsReplaced) {
  const Scratch scratch;
  const Ends pipe = pipeEnds();
  fill(pipe.far);
  const auto writer = startVirtual([&] {
    const Fd file = openToWrite(scratch / "file");
    put(file, "x");
    checked(dup2(pipe.far, file));
    EXPECT_EQ(withTimeout(1ms, [&] { return write(file, "x", 1) < 0 ? errno : 0; }), ETIMEDOUT);
  });
  writer.join();
}

TEST(AClosedFile, HasLostItsLockEvenIfAnotherThreadWroteIt) {
  const Scratch scratch;
  onVirtual([&] {
    for (int round = 0; round < rounds(1000); ++round) {
      File file = File::open(scratch / "file", OpenMode::create);
      ASSERT_EQ(flock(file.nativeHandle(), LOCK_EX | LOCK_NB), 0) << "in round " << round;
      file.writeAt(0, "text", 1h);
    }
  });
}

TEST(AClosedFile, HasLostItsLockAfterLibcsCallsToo) {
  const Scratch scratch;
  onVirtual([&] {
    for (int round = 0; round < rounds(100); ++round) {
      const Fd file = openToWrite(scratch / "file");
      ASSERT_EQ(flock(file, LOCK_EX | LOCK_NB), 0) << "in round " << round;
      checked(fdatasync(file));
    }
  });
}

TEST(AClosedFile, CanBeRunAtOnce) {
  const Scratch scratch;
  const std::string path = scratch / "script";
  const std::string script = "#!/bin/sh\n";
  const std::vector<std::function<void(const Fd&)>> ways{
      [&](const Fd& file) { put(file, script); },
      [&](const Fd& file) { put(file, script), checked(fdatasync(file)); },
      [&](const Fd&) { File::open(path, OpenMode::update).writeAt(0, script); },
      [&](const Fd&) { File::open(path, OpenMode::update).writeAt(0, script, 1h); },
  };
  onVirtual([&] {
    for (int round = 0; round < 40; ++round) {
      Fd file = openToWrite(path);
      ways[round % ways.size()](file);
      file.close();
      pid_t child = 0;
      const std::array<char*, 2> arguments{const_cast<char*>(path.c_str()), nullptr};
      ASSERT_EQ(posix_spawn(&child, path.c_str(), nullptr, nullptr, arguments.data(), environ), 0)
          << "in way " << round % ways.size();
      checked(waitpid(child, nullptr, 0));
    }
  });
}

}  // namespace
}  // namespace weft::test
