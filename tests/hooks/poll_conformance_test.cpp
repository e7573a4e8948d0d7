#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>

#include <csignal>

#include "high_number.hpp"
#include "stage.hpp"

namespace weft::test {
namespace {

constexpr timespec aMoment{0, 2'000'000};
constexpr timespec notATime{0, -1};

TEST(Conforms, Poll) {
  conforms([](Stage& stage) {
    Ends pipe = withHighNumber(pipeEnds());
    const Ends tcp = tcpEnds();
    const Fd file(open("/proc/self/exe", O_RDONLY));
    std::array<pollfd, 5> entries{{{pipe.near, POLLIN, 0},
                                   {-1, POLLIN, 7},
                                   {tcp.near, POLLIN, 0},
                                   {tcp.near, POLLPRI, 0},
                                   {file, 0, 0}}};
    auto events = [&] {
      Ints all;
      for (const pollfd& entry : entries) all.push_back(entry.revents);
      return all;
    };
    NOTE(poll(entries.data(), 5, 0));
    NOTE(poll(entries.data(), 5, 2));
    NOTE(poll(nullptr, 0, 2));
    NOTE(ppoll(entries.data(), 5, &aMoment, nullptr));
    NOTE(ppoll(entries.data(), 5, &notATime, nullptr));
    NOTE_WAITING(put(tcp.far, "x"), poll(entries.data(), 5, -1));
    NOTE(events());
    take(tcp.near, 1);
    NOTE_WAITING(send(tcp.far, "!", 1, MSG_OOB), ppoll(entries.data(), 5, nullptr, nullptr));
    NOTE(events());
    NOTE_WAITING(pipe.far.close(), poll(entries.data(), 2, INT32_MAX));
    pipe.near.close();
    NOTE(poll(entries.data(), 2, -1));
    NOTE(events());
  });
}

TEST(Conforms, Select) {
  conforms([](Stage& stage) {
    Ends ends = withHighNumber(unixEnds());
    fd_set readable;
    fd_set writable;
    auto ask = [&](int count, timeval* timeout) {
      FD_ZERO(&readable);
      FD_SET(int{ends.near}, &readable);
      writable = readable;
      const int result = select(count, &readable, &writable, nullptr, timeout);
      return Ints{result, FD_ISSET(int{ends.near}, &readable), FD_ISSET(int{ends.near}, &writable)};
    };
    NOTE(ask(FD_SETSIZE, nullptr));
    const std::size_t queued = fill(ends.near);
    timeval timeout{0, 2000};
    NOTE(ask(ends.near + 1, &timeout));
    NOTE(timeout.tv_usec);
    timeout = {0, -1};
    NOTE(ask(ends.near + 1, &timeout));
    NOTE(ask(-1, nullptr));
    NOTE_WAITING(take(ends.far, queued), ask(ends.near + 1, nullptr));
    fill(ends.near);
    timeout = {1000, 2'000'000};
    NOTE_WAITING(put(ends.far, "x"), ask(ends.near + 1, &timeout));
    NOTE(timeout.tv_sec > 500 && timeout.tv_sec < 1002);
    NOTE(pselect(0, nullptr, nullptr, nullptr, &aMoment, nullptr));
    const int closed = ends.near;
    ends.near.close();
    NOTE(pselect(closed + 1, &readable, nullptr, nullptr, nullptr, nullptr));
  });
}

TEST(Conforms, SelectWithACountFarBeyondItsSets) {
  if (sanitized) GTEST_SKIP() << "the sanitizers believe the count";
  conforms([](Stage& stage) {
    const auto page = static_cast<std::size_t>(getpagesize());
    auto* pages = static_cast<char*>(
        mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + page, page, PROT_NONE);
    auto* readable = reinterpret_cast<fd_set*>(pages);
    const Ends ends = unixEnds();
    FD_SET(int{ends.near}, readable);
    NOTE_WAITING(put(ends.far, "x"), select(1 << 20, readable, nullptr, nullptr, nullptr));
    munmap(pages, 2 * page);
  });
}

TEST(Conforms, Epoll) {
  conforms([](Stage& stage) {
    const Ends ends = pipeEnds();
    const Fd set(epoll_create1(0));
    epoll_event event{EPOLLIN | EPOLLET, {.u64 = 42}};
    epoll_ctl(set, EPOLL_CTL_ADD, ends.near, &event);
    event = {};
    NOTE(epoll_wait(set, &event, 1, 2));
    NOTE(epoll_wait(ends.near, &event, 1, -1));
    NOTE_WAITING(put(ends.far, "x"), epoll_wait(set, &event, 1, -1));
    NOTE(std::uint64_t{event.data.u64});
    NOTE(epoll_pwait2(set, &event, 1, &aMoment, nullptr));
    NOTE_WAITING(put(ends.far, "x"), epoll_pwait(set, &event, 1, -1, nullptr));
  });
}

TEST(Conforms, ASignalThatTheMaskLetsInEndsTheWaitEvenWithNoDescriptorsLeft) {
  inFreshProcess([] {
    sigset_t blocked;
    sigset_t open;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, &open);
    std::signal(SIGUSR1, [](int) {});
    if (underTsan) return;  // It blocks no signal on its own threads.
    conforms([&](Stage& stage) {
      const Fd set(epoll_create1(0));
      epoll_event event{};
      NOTE_WAITING(kill(getpid(), SIGUSR1), ppoll(nullptr, 0, nullptr, &open));
      NOTE_WAITING(kill(getpid(), SIGUSR1), pselect(0, nullptr, nullptr, nullptr, nullptr, &open));
      NOTE_WAITING(kill(getpid(), SIGUSR1), epoll_pwait(set, &event, 1, -1, &open));
    });

    if (underAsan) return;  // UBSan needs a pipe for its checks.
    const Fd set(epoll_create1(0));
    epoll_event event{};
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    const rlimit noneLeft{3, descriptors.rlim_max};
    setrlimit(RLIMIT_NOFILE, &noneLeft);
    for (const std::function<int()>& wait : std::vector<std::function<int()>>{
             [&] { return ppoll(nullptr, 0, nullptr, &open); },
             [&] { return pselect(0, nullptr, nullptr, nullptr, nullptr, &open); },
             [&] { return epoll_pwait(set, &event, 1, -1, &open); }}) {
      const auto waiter = startVirtual([&] { EXPECT_EQ(wait() < 0 ? errno : 0, EINTR); });
      awaitParked(waiter);
      kill(getpid(), SIGUSR1);
      waiter.join();
    }
    setrlimit(RLIMIT_NOFILE, &descriptors);
  });
}

}  // namespace
}  // namespace weft::test
