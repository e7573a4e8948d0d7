// Names under .test are answered here, so that no query leaves the machine.

#include <dlfcn.h>
#include <netdb.h>

#include <sstream>

#include "support/full_pool.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

Semaphore slowLookupBegan(0);
Semaphore slowLookupMayEnd(0);
std::atomic<int> lastResolvingThread = 0;

int lookUp(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  auto* real = reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view wanted = name;
  if (wanted == "slow.test") {
    slowLookupBegan.release();
    slowLookupMayEnd.acquire();
  }
  lastResolvingThread = osThreadId();
  if (wanted == "elsewhere.test") return real("192.0.2.1", service, hints, result);
  // "2-1-v6.list.test" has the addresses 127.0.0.2, 127.0.0.1 and ::1.
  if (const std::string_view suffix = ".list.test"; wanted.ends_with(suffix)) {
    std::istringstream list(std::string(wanted.substr(0, wanted.size() - suffix.size())));
    for (std::string host; std::getline(list, host, '-'); result = &(*result)->ai_next) {
      real(host == "v6" ? "::1" : ("127.0.0." + host).c_str(), service, hints, result);
    }
    return 0;
  }
  return wanted.ends_with(".test") ? EAI_NONAME : real(name, service, hints, result);
}

TEST(Lookup, AnUnknownNameIsAnErrorThatNamesIt) {
  EXPECT_TRUE(contains(messageOf<std::system_error>([] { TcpStream::connect("unknown.test:80"); }),
                       std::string("unknown.test:80: ") + gai_strerror(EAI_NONAME)));
}

TEST(Lookup, ASlowResolverCannotOutlastADeadlineOrACancellation) {
  auto cancelled = async([] { TcpStream::connect("slow.test:80"); });
  slowLookupBegan.acquire();
  cancelled.cancel();
  EXPECT_THROW(cancelled.get(), TaskCancelled);
  onVirtual([] {
    EXPECT_EQ(codeOf([] { TcpStream::connect("slow.test:80", 20ms); }), std::errc::timed_out);
  });
  slowLookupMayEnd.release();
  slowLookupMayEnd.release();
  simulated(TestClock::settle);  // Waits for the abandoned lookups.
  while (slowLookupBegan.tryAcquireFor(0s) || slowLookupMayEnd.tryAcquireFor(0s)) {
  }
}

TEST(Lookup, NeedsNoThreadThatBlockingCallsCanTake) {
  inFreshProcess([] {
    whileBlockingPoolIsFull([] { EXPECT_EQ(Endpoint::resolve("2-1.list.test:80").size(), 2U); });
  });
}

TEST(Lookup, LeavesThePoolOnlyForALocalNameWithNoTimeLimit) {
  onVirtual([] {
    const Pinned pinned;
    auto isOnCarrier = [](const char* address, Deadline deadline = {}) {
      EXPECT_EQ(Endpoint::resolve(address, deadline).size(), 1U);
      return lastResolvingThread == osThreadId();
    };
    awaitState([&] { return isOnCarrier("1.list.test:80"); });
    EXPECT_FALSE(isOnCarrier("1.list.test:80", 1h));
    EXPECT_FALSE(withTimeout(1h, [&] { return isOnCarrier("1.list.test:80"); }));
    for (int i = 0; i < 20; ++i) EXPECT_FALSE(isOnCarrier("elsewhere.test:80"));
  });
}

// Listeners on one port. The one on 127.0.0.1 answers, the one on 127.0.0.2 does not, and other
// addresses refuse.
class RacingAddresses : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(listen(silent.nativeHandle(), 0), 0);
    fillsItsQueue_ = TcpStream::connect("127.0.0.2:" + port);
    waitReadable(silent.nativeHandle());
  }

  [[nodiscard]] std::string named(const std::string& list) const {
    return list + ".list.test:" + port;
  }

  [[nodiscard]] std::chrono::nanoseconds timeToConnect(const std::string& list,
                                                       Deadline deadline = {}) const {
    const auto start = Clock::now();
    EXPECT_EQ(TcpStream::connect(named(list), deadline).peerAddress(), live.localAddress());
    return Clock::now() - start;
  }

  TcpListener live = TcpListener::bind("127.0.0.1:0");
  std::string port = std::to_string(live.port());
  TcpListener silent = TcpListener::bind("127.0.0.2:" + port);

 private:
  TcpStream fillsItsQueue_;
};

TEST_F(RacingAddresses, TheNextStartsAfterADelayOrAFailure) {
  simulated([&] {
    EXPECT_EQ(timeToConnect("1-2"), 0ms);
    EXPECT_EQ(timeToConnect("3-1"), 0ms);
    EXPECT_EQ(timeToConnect("2-1"), 250ms);
    EXPECT_EQ(timeToConnect("2-3-2-1", 10s), 500ms);
  });
}

TEST_F(RacingAddresses, TheDelayShrinksToFitEachKindOfTimeLimit) {
  simulated([&] {
    auto connect = [&] { return timeToConnect("2-1"); };
    EXPECT_EQ(timeToConnect("2-1", 100ms), 50ms);
    EXPECT_EQ(timeToConnect("2-1", 12ms), 10ms);
    EXPECT_EQ(withTimeout(100ms, connect), 50ms);
    Scope scope(100ms);
    EXPECT_EQ(scope.fork(connect).get(), 50ms);
    auto pool = newVirtualThreadPool({.timeQuota = 100ms});
    EXPECT_EQ(pool.submit(connect).get(), 50ms);
  });
}

TEST_F(RacingAddresses, TheFamiliesAlternate) {
  std::error_code noIpv6;
  const auto other = TcpListener::bind("[::1]:" + port, noIpv6);
  if (noIpv6) GTEST_SKIP() << noIpv6.message();
  simulated(
      [&] { EXPECT_EQ(TcpStream::connect(named("2-1-v6")).peerAddress(), other.localAddress()); });
}

TEST_F(RacingAddresses, FailWithTheFirstErrorOrAtTheDeadline) {
  simulated([&] {
    EXPECT_EQ(codeOf([&] { TcpStream::connect(named("3-4")); }), std::errc::connection_refused);
    EXPECT_EQ(codeOf([&] { TcpStream::connect(named("2-3"), 1s); }), std::errc::timed_out);
    EXPECT_THROW(withTimeout(1s, [&] { TcpStream::connect(named("2-2")); }), TimedOut);
  });
}

}  // namespace
}  // namespace weft::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  return weft::test::lookUp(name, service, hints, result);
}
