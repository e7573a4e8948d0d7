// Each way to start a thread or a process hands on the mask that it would on an OS thread.

#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <wordexp.h>

#include <csignal>
#include <future>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

using SignalBits = std::uint64_t;

constexpr SignalBits bitFor(int signal) { return SignalBits{1} << (signal - 1); }

SignalBits maskInKernel() {
  SignalBits mask = 0;
  checked(syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof mask));
  return mask;
}

SignalBits changeMask(int how, SignalBits signals) {
  const sigset_t change{{signals}};
  sigset_t before{};
  pthread_sigmask(how, &change, &before);
  return before.__val[0];
}

// A process tells its mask by whether this command finds it.
class MaskCheck {
 public:
  explicit MaskCheck(SignalBits expected) : expected_(expected) {
    std::snprintf(pattern_.data(), pattern_.size(), "^SigBlk:.%016lx$", expected);
  }

  [[nodiscard]] SignalBits expected() const { return expected_; }
  [[nodiscard]] char* const* arguments() const { return const_cast<char* const*>(words_.data()); }
  [[nodiscard]] const char* pattern() const { return pattern_.data(); }
  [[nodiscard]] int status() const { return maskInKernel() == expected_ ? 0 : 1; }

  static constexpr const char* program = "/bin/grep";
  static constexpr const char* file = "/proc/self/status";

 private:
  SignalBits expected_;
  std::array<char, 32> pattern_{};
  std::array<const char*, 5> words_{"grep", "-q", pattern_.data(), file, nullptr};
};

bool passes(long child) { return waitForChild(checked(child)).succeeded(); }

[[gnu::noinline]] bool passesAfterVfork(const std::function<void()>& exec) {
  const pid_t child = vfork();
  if (child == 0) {
    exec();  // NOLINT(clang-analyzer-unix.Vfork): it only sets its mask and calls exec.
    _exit(2);
  }
  return passes(child);
}

using Way = std::pair<const char*, std::function<bool(const MaskCheck&)>>;
#define WAY(...) Way(#__VA_ARGS__, [](const MaskCheck& check) -> bool { return __VA_ARGS__; })
#define EXEC(...) WAY(passesAfterVfork([&] { __VA_ARGS__; }))

bool passesInCopy(long child, const MaskCheck& check) {
  if (child == 0) _exit(check.status());
  return passes(child);
}

bool passesInClone(int flags, const MaskCheck& check) {
  std::vector<std::byte> stack(1 << 16);
  return passes(clone([](void* own) { return static_cast<const MaskCheck*>(own)->status(); },
                      stack.data() + stack.size(), flags | SIGCHLD,
                      const_cast<MaskCheck*>(&check)));
}

bool passesInC11Thread(const MaskCheck& check) {
  thrd_t thread{};
  int status = -1;
  thrd_create(
      &thread, [](void* own) { return static_cast<const MaskCheck*>(own)->status(); },
      const_cast<MaskCheck*>(&check));
  return thrd_join(thread, &status) == thrd_success && status == 0;
}

bool passesSpawned(decltype(&posix_spawn) spawn, const MaskCheck& check) {
  pid_t child = 0;
  return spawn(&child, check.program, nullptr, nullptr, check.arguments(), environ) == 0 &&
         passes(child);
}

bool passesWithPidfd(const char* call, const MaskCheck& check) {
  int child = -1;
  auto* spawn = reinterpret_cast<decltype(&posix_spawn)>(dlsym(RTLD_DEFAULT, call));
  const int error =
      spawn ? spawn(&child, check.program, nullptr, nullptr, check.arguments(), environ) : ENOSYS;
  if (error != 0) return error == ENOSYS;  // Before glibc 2.39 or Linux 5.7.
  siginfo_t end{};
  checked(waitid(P_PIDFD, Fd(child), &end, WEXITED));
  return end.si_code == CLD_EXITED && end.si_status == 0;
}

void expectEveryWayToGive(SignalBits expected) {
  const MaskCheck wanted(expected);
  const std::vector<Way> ways{
      WAY(std::async(std::launch::async, [&] { return check.status(); }).get() == 0),
      WAY(passesInC11Thread(check)),
      WAY(passesInCopy(fork(), check)),
      WAY(passesInCopy(_Fork(), check)),
      WAY(passesInCopy(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), check)),
      WAY(passesInClone(0, check)),
      WAY(passesInClone(CLONE_VM | CLONE_VFORK, check)),
      WAY(passesSpawned(posix_spawn, check)),
      WAY(passesSpawned(posix_spawnp, check)),
      WAY(passesWithPidfd("pidfd_spawn", check)),
      WAY(passesWithPidfd("pidfd_spawnp", check)),
      WAY(passes(startChild({"grep", "-q", check.pattern(), check.file}))),
      EXEC(execve(check.program, check.arguments(), environ)),
      EXEC(execv(check.program, check.arguments())),
      EXEC(execvp("grep", check.arguments())),
      EXEC(execvpe("grep", check.arguments(), environ)),
      EXEC(execl(check.program, "grep", "-q", check.pattern(), check.file, nullptr)),
      EXEC(execlp("grep", "grep", "-q", check.pattern(), check.file, nullptr)),
      EXEC(execle(check.program, "grep", "-q", check.pattern(), check.file, nullptr, environ)),
      EXEC(fexecve(open(check.program, O_RDONLY), check.arguments(), environ)),
      EXEC(execveat(AT_FDCWD, check.program, check.arguments(), environ, 0)),
      EXEC(syscall(SYS_execve, check.program, check.arguments(), environ)),
      EXEC(syscall(SYS_execveat, AT_FDCWD, check.program, check.arguments(), environ, 0)),
  };
  for (const auto& [name, way] : ways) EXPECT_TRUE(way(wanted)) << name;
}

#undef EXEC
#undef WAY

class TheSignalMask : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "it forks";
  }
};

TEST_F(TheSignalMask, OfTheProgramGoesToWhateverAVirtualThreadStarts) {
  onVirtual([] { expectEveryWayToGive(0); });
}

TEST_F(TheSignalMask, OfAVirtualThreadGoesToWhateverItStarts) {
  onVirtual([] {
    changeMask(SIG_BLOCK, bitFor(SIGHUP));
    expectEveryWayToGive(bitFor(SIGHUP));
  });
}

TEST_F(TheSignalMask, OfTheProgramGoesToWhateverABlockingCallStarts) {
  onVirtual([] { blocking([] { expectEveryWayToGive(0); }); });
}

TEST_F(TheSignalMask, OfTheProgramGoesToShells) {
  onVirtual([] {
    const std::string command = "exec grep -c '^SigBlk:.0*$' /proc/self/status";
    EXPECT_EQ(std::system((command + " >/dev/null").c_str()), 0);
    EXPECT_EQ(pclose(popen((command + " >/dev/null").c_str(), "r")), 0);
    wordexp_t words{};
    ASSERT_EQ(wordexp(("$(" + command + ")").c_str(), &words, 0), 0);
    EXPECT_STREQ(words.we_wordv[0], "1");
    wordfree(&words);
  });
}

// glibc blocks all signals in these, whoever has made the timer.
TEST_F(TheSignalMask, OfATimersThreadIsGlibcsOwn) {
  inFreshProcess([] {
    static std::promise<SignalBits> seen;
    onVirtual([] {
      sigevent event{};
      event.sigev_notify = SIGEV_THREAD;
      event.sigev_notify_function = [](sigval) { seen.set_value(maskInKernel()); };
      timer_t timer{};
      checked(timer_create(CLOCK_MONOTONIC, &event, &timer));
      const itimerspec once{{}, {0, 1}};
      timer_settime(timer, 0, &once, nullptr);
    });
    const SignalBits samples = bitFor(SIGTERM) | bitFor(SIGPIPE);
    EXPECT_EQ(seen.get_future().get() & samples, samples);
  });
}

TEST_F(TheSignalMask, ThatAChildSetsIsTheChildsAlone) {
  onVirtual([] {
    const MaskCheck check(bitFor(SIGUSR2));
    auto blockAndExec = [&] {
      changeMask(SIG_BLOCK, check.expected());
      execv(check.program, check.arguments());
    };
    EXPECT_TRUE(passesAfterVfork(blockAndExec));
    EXPECT_EQ(changeMask(SIG_BLOCK, 0), 0U);

    const pid_t child = fork();
    if (child == 0) {
      changeMask(SIG_BLOCK, check.expected());
      pid_t grandchild = 0;
      int status = -1;
      posix_spawn(&grandchild, check.program, nullptr, nullptr, check.arguments(), environ);
      _exit(waitpid(grandchild, &status, 0) > 0 && status == 0 ? 0 : 1);
    }
    EXPECT_TRUE(passes(child));
  });
}

TEST_F(TheSignalMask, ThatAHandlerSetsEndsWithTheHandler) {
  const sighandler_t before =
      std::signal(SIGPROF, [](int) { changeMask(SIG_BLOCK, bitFor(SIGHUP)); });
  onVirtual([] {
    raise(SIGPROF);
    EXPECT_EQ(changeMask(SIG_BLOCK, 0), 0U);
  });
  std::signal(SIGPROF, before);
}

TEST_F(TheSignalMask, OfItsCarrierDoesNotKeepOffASignalThatAVirtualThreadRaises) {
  static thread_local volatile int handled;
  const sighandler_t before = std::signal(SIGUSR2, [](int) { handled = handled + 1; });
  onVirtual([] {
    EXPECT_EQ(raise(SIGUSR2), 0);
    EXPECT_EQ(handled, 1);
    EXPECT_EQ(pthread_kill(pthread_self(), SIGUSR2), 0);
    EXPECT_EQ(handled, 2);
    EXPECT_NE(maskInKernel() & bitFor(SIGUSR2), 0U);
  });
  std::signal(SIGUSR2, before);
}

TEST(AVirtualThreadThatHasCalledVforkAndExec, StillParks) {
  if (sanitized) GTEST_SKIP() << "it forks";
  onVirtual([] {
    EXPECT_TRUE(passesAfterVfork([] { execl("/bin/true", "true", nullptr); }));

    const Ends ends = pipeEnds();
    char byte = 0;
    // Only a call that parks sees the limit.
    EXPECT_EQ(withTimeout(1ms, [&] { return read(ends.near, &byte, 1); }), -1);
  });
}

}  // namespace
}  // namespace weft::test
