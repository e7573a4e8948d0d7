// What a cancellation or a time limit looks like to a library.

#include <netdb.h>
#include <poll.h>

#include "stage.hpp"

namespace weft::test {
namespace {

int errorOfRead(int descriptor) {
  char byte = 0;
  return read(descriptor, &byte, 1) < 0 ? errno : 0;
}

int errorOfPoll(int descriptor, int milliseconds) {
  pollfd entry{descriptor, POLLIN, 0};
  return poll(&entry, 1, milliseconds) < 0 ? errno : 0;
}

int resultOfLookup() {
  addrinfo* found = nullptr;
  const int result = getaddrinfo("localhost", nullptr, nullptr, &found);
  if (result == 0) freeaddrinfo(found);
  return result;
}

void onCancelledThread(const std::function<void()>& body) {
  const auto thread = startVirtual([&] {
    EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
    body();
  });
  thread.cancel();
  thread.join();
}

TEST(ACancelledThread, IsToldOfReadyDescriptors) {
  const Ends pipe = pipeEnds();
  put(pipe.far, "x");
  onCancelledThread([&] {
    pollfd entry{pipe.near, POLLIN, 0};
    EXPECT_EQ(poll(&entry, 1, -1), 1);
    EXPECT_EQ(entry.revents, POLLIN);
  });
}

TEST(ACancelledThread, WakesSeldomInARetryLoopAndKeepsItsOwnTimeouts) {
  const Ends pipe = pipeEnds();
  simulated([&] {
    onCancelledThread([&] {
      const auto start = Clock::now();
      for (int i = 0; i < 30; ++i) EXPECT_EQ(errorOfPoll(pipe.near, -1), ECANCELED);
      EXPECT_GT(Clock::now() - start, 1s);
      const auto before = Clock::now();
      EXPECT_EQ(errorOfPoll(pipe.near, 5), 0);
      EXPECT_EQ(Clock::now() - before, 5ms);
    });
  });
}

TEST(ATimeLimit, OfEachKindIsATimeoutToALibrary) {
  const Ends ends = unixEnds();
  simulated([&] {
    Ints errors;
    const std::function<void()> call = [&] { errors.push_back(errorOfRead(ends.near)); };
    auto pool = newVirtualThreadPool();
    withTimeout(1s, call);
    pool.submit({.timeQuota = 1s}, call).get();
    pool.invokeAll(std::vector{call}, 1s);
    async(call).orTimeout(1s).get();
    Scope limited(1s);
    limited.fork(call).get();
    EXPECT_THROW(withTimeout(1s,
                             [&] {
                               Scope unwound;
                               unwound.fork(call);
                               this_thread::sleepFor(1h);
                             }),
                 TimedOut);
    EXPECT_EQ(errors, Ints(6, ETIMEDOUT));
  });
}

TEST(ATimeLimit, EndsAPollAsItsOwnTimeoutWouldAndThenWithAnError) {
  const Ends pipe = pipeEnds();
  simulated([&] {
    const auto start = Clock::now();
    for (int round = 0; round < 20; ++round) {
      withTimeout(1s, [&] {
        pollfd entry{pipe.near, POLLIN, 0};
        EXPECT_EQ(poll(&entry, 1, 60'000), 0);
        EXPECT_EQ(errorOfPoll(pipe.near, 0), 0);
        EXPECT_EQ(errorOfPoll(pipe.near, 60'000), ETIMEDOUT);
      });
    }
    EXPECT_EQ(Clock::now() - start, 20s);
  });
}

TEST(ATimeLimit, FailsALookupAsASilentNameServerWould) {
  onVirtual([] { EXPECT_EQ(withTimeout(0s, resultOfLookup), EAI_AGAIN); });
}

TEST(ATimeLimit, LetsALibraryReconnectOnceForAShortWhile) {
  const Ends old = unixEnds();
  const auto listener = TcpListener::bind("127.0.0.1:0");
  const Endpoint server = listener.localAddress();
  auto errorOfConnect = [&](int own) {
    return connect(own, server.data(), server.size()) < 0 ? errno : 0;
  };
  const Fd second(socket(AF_INET, SOCK_STREAM, 0));
  const Fd third(socket(AF_INET, SOCK_STREAM, 0));
  simulated([&] {
    const auto start = Clock::now();
    withTimeout(1s, [&] {
      EXPECT_EQ(errorOfRead(old.near), ETIMEDOUT);
      EXPECT_EQ(errorOfConnect(second), 0);
      EXPECT_EQ(write(second, "x", 1), 1);
      EXPECT_EQ(errorOfRead(second), ETIMEDOUT);
      EXPECT_EQ(errorOfConnect(third), ETIMEDOUT);
    });
    EXPECT_EQ(Clock::now() - start, 1100ms);
  });
}

TEST(AHookedLookup, NeedsNoThreadThatBlockingCallsCanTake) {
  inFreshProcess([] {
    configure({.maxBlockingThreads = 1});
    Semaphore mayEnd(0);
    const auto hog = startVirtual([&] { blocking([&] { mayEnd.acquire(); }); });
    awaitParked(hog);
    EXPECT_EQ(async(resultOfLookup).get(), 0);
    mayEnd.release();
    hog.join();
  });
}

}  // namespace
}  // namespace weft::test
