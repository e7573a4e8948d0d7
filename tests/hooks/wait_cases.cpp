// This file is optimised and fortified, as programs are.

#include "wait_cases.hpp"

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <barrier>
#include <condition_variable>
#include <csignal>
#include <future>
#include <latch>
#include <semaphore>
#include <shared_mutex>
#include <thread>
#include <weft/weft.hpp>

#include "child.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using Run = WaitCase::Run;
using enum WaitCase::Kind;

// With a size that the compiler does not know, it calls the fortified form.
volatile std::size_t one = 1;

// `call` waits until the descriptor is readable.
template <long (*call)(int), Ends (*make)() = tcpEnds>
void reading(const Run& run) {
  const Ends ends = make();
  run([&] { return call(ends.near); }, [&] { put(ends.far, "x"); });
}

Ends localEnds() { return unixEnds(); }

template <long (*call)(int), Ends (*make)() = localEnds>
void writing(const Run& run) {
  const Ends ends = make();
  const std::size_t queued = fill(ends.far);
  run([&] { return call(ends.far); }, [&] { take(ends.near, queued); });
}

char byte = 0;
iovec piece{&byte, 1};
msghdr message{nullptr, 0, &piece, 1, nullptr, 0, 0};
mmsghdr messages{message, 0};
pollfd entry{};

long plainRead(int descriptor) { return read(descriptor, &byte, 1); }
long plainWrite(int descriptor) { return write(descriptor, "x", 1); }

pollfd* entryFor(int descriptor) { return &(entry = {descriptor, POLLIN, 0}); }

long selectOn(int descriptor) {
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(descriptor, &readable);
  return select(descriptor + 1, &readable, nullptr, nullptr, nullptr);
}

long epollOn(int descriptor) {
  const Fd set(epoll_create1(0));
  epoll_event event{EPOLLIN, {}};
  epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event);
  return epoll_wait(set, &event, 1, -1);
}

// An ordinary thread is inside `hold`, whose argument returns at the wake.
void whileHeld(const Run& run, const std::function<void(const WaitCase::Action&)>& hold,
               const WaitCase::Action& wait) {
  Latch held(1);
  Latch told(1);
  const std::jthread holder([&] {
    hold([&] {
      held.countDown();
      told.wait();
    });
  });
  held.wait();
  run([&] { return wait(), 0; }, [&] { told.countDown(); });
}

template <class Mutex, template <class> class Lock = std::unique_lock>
void locking(const Run& run) {
  Mutex mutex;
  whileHeld(
      run,
      [&](const auto& pause) {
        const std::lock_guard held(mutex);
        pause();
      },
      [&] { const Lock<Mutex> held(mutex); });
}

template <class Condition, bool timed>
void awaitingCondition(const Run& run) {
  std::mutex mutex;
  Condition changed;
  bool ready = false;
  run(
      [&] {
        std::unique_lock held(mutex);
        auto isReady = [&] { return ready; };
        timed ? void(changed.wait_for(held, 1h, isReady)) : changed.wait(held, isReady);
        return 0;
      },
      [&] {
        const std::lock_guard held(mutex);
        ready = true;
        changed.notify_one();
      });
}

template <int unique>
void initialising(const Run& run) {
  auto use = [](const WaitCase::Action& initialise) {
    [[maybe_unused]] static const int value = (initialise(), unique);
  };
  whileHeld(run, use, [&] { use([] {}); });
}

// A static is initialised once, and each test needs a new one.
template <int... unique>
void initialisingAnother(const Run& run) {
  static int used = 0;
  std::array{initialising<unique>...}.at(used++)(run);
}

#define WAIT_THEN(wait, wake) run([&]() -> long { return wait; }, [&] { wake; })

const std::vector<WaitCase> all{
    {"read", fails, reading<plainRead>},
    {"readFortified", fails, reading<[](int fd) { return read(fd, &byte, one); }>},
    {"readv", fails, reading<[](int fd) { return readv(fd, &piece, 1); }>},
    {"recv", fails, reading<[](int fd) { return recv(fd, &byte, 1, MSG_WAITALL); }>},
    {"recvFortified", fails, reading<[](int fd) { return recv(fd, &byte, one, 0); }>},
    {"recvfromFortified", fails,
     reading<[](int fd) { return recvfrom(fd, &byte, one, 0, nullptr, nullptr); }>},
    {"recvmsg", fails, reading<[](int fd) { return recvmsg(fd, &message, 0); }>},
    {"recvmmsg", fails,
     reading<[](int fd) -> long { return recvmmsg(fd, &messages, 1, 0, nullptr); }>},
    {"write", fails, writing<plainWrite>},
    {"writev", fails, writing<[](int fd) { return writev(fd, &piece, 1); }>},
    {"send", fails, writing<[](int fd) { return send(fd, "x", 1, 0); }>},
    {"sendto", fails, writing<[](int fd) { return sendto(fd, "x", 1, 0, nullptr, 0); }>},
    {"sendmsg", fails, writing<[](int fd) { return sendmsg(fd, &message, 0); }>},
    {"readPipe", fails, reading<plainRead, pipeEnds>},
    {"readFifo", fails, reading<plainRead, fifoEnds>},
    {"readTerminal", fails, reading<plainRead, terminalEnds>},
    {"writePipe", fails, writing<plainWrite, pipeEnds>},
    {"writeFifo", fails, writing<plainWrite, fifoEnds>},
    {"poll", fails, reading<[](int fd) -> long { return poll(entryFor(fd), 1, -1); }>},
    {"pollFortified", fails,
     reading<[](int fd) -> long { return entryFor(fd), poll(&entry, one, 3'600'000); }>},
    {"ppollFortified", fails,
     reading<[](int fd) -> long { return entryFor(fd), ppoll(&entry, one, nullptr, nullptr); }>},
    {"select", fails, reading<selectOn>},
    {"epoll", fails, reading<epollOn>},
    {"eventfd", fails,
     [](const Run& run) {
       const Fd event(eventfd(0, 0));
       eventfd_t value = 0;
       WAIT_THEN(eventfd_read(event, &value), eventfd_write(event, 1));
     }},
    {"accept", fails,
     [](const Run& run) {
       Listening listener;
       auto closed = [](int peer) { return peer < 0 ? peer : close(peer); };
       WAIT_THEN(closed(accept(listener.socket, nullptr, nullptr)), listener.connected());
     }},
    {"connect", fails,
     [](const Run& run) {
       Listening listener(AF_INET, 0);
       const Fd first = listener.connected();
       poll(entryFor(listener.socket), 1, -1);
       const Fd second(socket(AF_INET, SOCK_STREAM, 0));
       WAIT_THEN(listener.connect(second), listener.accepted());
     }},
    {"connectUnix", fails,
     [](const Run& run) {
       Listening listener(AF_UNIX, 0);
       const Fd first = listener.connected();
       const Fd second(socket(AF_UNIX, SOCK_STREAM, 0));
       WAIT_THEN(listener.connect(second), listener.accepted());
     }},

    {"mutex", runsItsCourse, locking<std::mutex>},
    {"timedMutex", runsItsCourse, locking<std::timed_mutex>},
    {"recursiveMutex", runsItsCourse, locking<std::recursive_mutex>},
    {"sharedMutex", runsItsCourse, locking<std::shared_mutex>},
    {"sharedMutexToRead", runsItsCourse, locking<std::shared_mutex, std::shared_lock>},
    {"condition", runsItsCourse, awaitingCondition<std::condition_variable, false>},
    {"conditionTimed", runsItsCourse, awaitingCondition<std::condition_variable, true>},
    {"conditionAny", runsItsCourse, awaitingCondition<std::condition_variable_any, false>},
    {"staticInitialiser", runsItsCourse, initialisingAnother<0, 1, 2, 3>},
    {"pthreadOnce", runsItsCourse,
     [](const Run& run) {
       pthread_once_t once = PTHREAD_ONCE_INIT;
       static const WaitCase::Action* inside = nullptr;
       whileHeld(
           run,
           [&](const auto& pause) { inside = &pause, pthread_once(&once, [] { (*inside)(); }); },
           [&] { pthread_once(&once, [] {}); });
     }},
    {"future", runsItsCourse,
     [](const Run& run) {
       std::promise<int> promise;
       WAIT_THEN(promise.get_future().get(), promise.set_value(1));
     }},
    {"futureTimed", runsItsCourse,
     [](const Run& run) {
       std::promise<int> promise;
       WAIT_THEN((promise.get_future().wait_for(1h), 0), promise.set_value(1));
     }},
    {"latch", runsItsCourse,
     [](const Run& run) {
       std::latch latch(1);
       WAIT_THEN((latch.wait(), 0), latch.count_down());
     }},
    {"barrier", runsItsCourse,
     [](const Run& run) {
       std::barrier barrier(2);
       auto arrival =
           barrier.arrive();  // libstdc++ leaves the OS thread's id in its caller's frame.
       WAIT_THEN((barrier.wait(std::move(arrival)), 0), barrier.arrive_and_drop());
     }},
    {"countingSemaphore", runsItsCourse,
     [](const Run& run) {
       std::counting_semaphore<> permits(0);
       WAIT_THEN((permits.acquire(), 0), permits.release());
     }},
    {"atomic", runsItsCourse,
     [](const Run& run) {
       static std::atomic<long> value;
       value = 0;
       WAIT_THEN((value.wait(0), 0), (value = 1, value.notify_one()));
     }},
    {"semWait", runsItsCourse,
     [](const Run& run) {
       sem_t semaphore;
       sem_init(&semaphore, 0, 0);
       WAIT_THEN(sem_wait(&semaphore), sem_post(&semaphore));
     }},
    {"pthreadBarrier", runsItsCourse,
     [](const Run& run) {
       pthread_barrier_t barrier;
       pthread_barrier_init(&barrier, nullptr, 2);
       WAIT_THEN(pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier));
     }},
    {"join", runsItsCourse,
     [](const Run& run) {
       Latch gate(1);
       std::thread thread([&] { gate.wait(); });
       WAIT_THEN((thread.join(), 0), gate.countDown());
     }},
    {"waitpid", runsItsCourse,
     [](const Run& run) {
       Shell shell("read line");
       WAIT_THEN(waitpid(shell.id, nullptr, 0), shell.input.far.close());
     }},
    {"waitForAnyChild", runsItsCourse,
     [](const Run& run) {
       Shell shell("read line");
       WAIT_THEN(wait(nullptr), shell.input.far.close());
     }},
    {"system", runsItsCourse,
     [](const Run& run) {
       const Ends ends = pipeEnds();
       const std::string command = "read line </dev/fd/" + std::to_string(ends.near);
       WAIT_THEN(system(command.c_str()), put(ends.far, "\n"));
     }},
    {"flock", runsItsCourse,
     [](const Run& run) {
       const Scratch scratch;
       const Fd first(open((scratch / "").c_str(), O_RDONLY));
       const Fd second(open((scratch / "").c_str(), O_RDONLY));
       flock(first, LOCK_EX);
       WAIT_THEN(flock(second, LOCK_EX), flock(first, LOCK_UN));
     }},
    {"openLeasedFile", runsItsCourse,
     [](const Run& run) {
       std::signal(SIGIO, SIG_IGN);
       const Scratch scratch;
       const std::string path = scratch / "file";
       const Fd holder(open(path.c_str(), O_RDONLY | O_CREAT, 0600));
       checked(fcntl(holder, F_SETLEASE, F_RDLCK));
       WAIT_THEN(close(open(path.c_str(), static_cast<int>(one))),
                 fcntl(holder, F_SETLEASE, F_UNLCK));
     }},
    {"readUnderFlockfile", fails, reading<[](int fd) {
       flockfile(stdin);
       const long count = plainRead(fd);
       funlockfile(stdin);
       return count;
     }>},
    {"flockfile", runsItsCourse,
     [](const Run& run) {
       auto withLock = [](const auto& body) { flockfile(stdin), body(), funlockfile(stdin); };
       Latch held(1);
       Latch gate(1);
       const auto holder = startVirtual([&] { withLock([&] { held.countDown(), gate.wait(); }); });
       held.wait();
       WAIT_THEN((withLock([] {}), 0), gate.countDown());
       holder.join();
     }},

    {"stdio", holdsCarrier,
     [](const Run& run) {
       Ends ends = pipeEnds();
       FILE* stream = fdopen(ends.near.release(), "r");
       WAIT_THEN(std::fgetc(stream), put(ends.far, "x"));
       std::fclose(stream);
     }},
    {"sendfile", holdsCarrier, writing<[](int fd) {
       return sendfile(fd, Fd(open("/proc/self/exe", O_RDONLY)), nullptr, 1);
     }>},
    {"recordLock", holdsCarrier,
     [](const Run& run) {
       const Scratch scratch;
       Fd first(open((scratch / "file").c_str(), O_RDWR | O_CREAT, 0600));
       const Fd second(open((scratch / "file").c_str(), O_RDWR));
       const struct flock whole { F_WRLCK, SEEK_SET, 0, 0, 0 };
       fcntl(first, F_OFD_SETLK, &whole);
       WAIT_THEN(fcntl(second, F_OFD_SETLKW, &whole), first.close());
     }},
    {"sigwait", holdsCarrier,
     [](const Run& run) {
       sigset_t signals;
       sigemptyset(&signals);
       sigaddset(&signals, SIGUSR2);
       std::atomic<int> waiter = 0;
       WAIT_THEN((waiter = osThreadId(), sigwaitinfo(&signals, nullptr)),
                 tgkill(getpid(), waiter, SIGUSR2));
     }},
    {"rawSystemCall", holdsCarrier,
     reading<[](int fd) { return syscall(SYS_read, fd, &byte, 1); }>},
    {"processSharedMutex", holdsCarrier,
     [](const Run& run) {
       pthread_mutexattr_t attributes;
       pthread_mutexattr_init(&attributes);
       pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
       std::mutex mutex;
       pthread_mutex_init(mutex.native_handle(), &attributes);
       whileHeld(
           run, [&](const auto& pause) { (void)std::lock_guard{mutex}, pause(); },
           [&] { const std::lock_guard held(mutex); });
     }},
    {"underNoParking", holdsCarrier, reading<[](int fd) {
       const NoParking guard;
       return plainRead(fd);
     }>},
    {"weftWaitUnderNoParking", holdsCarrier,
     [](const Run& run) {
       Latch gate(1);
       auto wait = [&] {
         const NoParking guard;
         gate.wait();
       };
       WAIT_THEN((wait(), 0), gate.countDown());
     }},
};

}  // namespace

std::vector<WaitCase> waitCases(std::initializer_list<WaitCase::Kind> kinds) {
  std::vector<WaitCase> chosen;
  std::copy_if(all.begin(), all.end(), std::back_inserter(chosen), [&](const WaitCase& each) {
    return std::count(kinds.begin(), kinds.end(), each.kind) != 0;
  });
  return chosen;
}

}  // namespace weft::test
