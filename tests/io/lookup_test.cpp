// Names under .test are answered here, so that no query leaves the machine.

#include <dlfcn.h>
#include <netdb.h>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

Semaphore slowLookupBegan(0);
Semaphore slowLookupMayEnd(0);

int lookUp(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  auto* real = reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view wanted = name;
  if (wanted == "slow.test") {
    slowLookupBegan.release();
    slowLookupMayEnd.acquire();
  }
  if (wanted == "two.test") {
    real("127.0.0.2", service, hints, result);
    return real("127.0.0.1", service, hints, &(*result)->ai_next);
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

TEST(Lookup, ConnectTriesEachAddressWithinItsDeadline) {
  simulated([] {
    const auto second = TcpListener::bind("127.0.0.1:0");
    const std::string port = std::to_string(second.port());
    EXPECT_TRUE(TcpStream::connect("two.test:" + port).isOpen());

    const auto silent = TcpListener::bind("127.0.0.2:" + port);
    ASSERT_EQ(listen(silent.nativeHandle(), 0), 0);
    const auto fillsItsQueue = TcpStream::connect("127.0.0.2:" + port);
    const auto start = Clock::now();
    EXPECT_TRUE(TcpStream::connect("two.test:" + port, 10s).isOpen());
    EXPECT_EQ(Clock::now() - start, 5s);
  });
}

}  // namespace
}  // namespace weft::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  return weft::test::lookUp(name, service, hints, result);
}
