#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

using std::errc;

TEST(HostPort, ReadsEachForm) {
  for (const char* text :
       {"192.0.2.1:80", "[::1]:0", "[fe80::1%lo]:65535", "Db_1.example-a.org.:1"}) {
    EXPECT_EQ(HostPort::parse(text).toString(), text);
  }
  EXPECT_EQ(HostPort::parse("[::1]:443").host, "::1");
  EXPECT_EQ(HostPort::parse("[::1]:443").port, 443);
}

TEST(HostPort, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "port is missing"},
      {"host", "port is missing"},
      {"host:", "port is missing"},
      {"[::1]", "port is missing"},
      {":80", "host is missing"},
      {"host:65536", "0 to 65535"},
      {"host:-1", "0 to 65535"},
      {"host:80 ", "0 to 65535"},
      {"::1:80", "brackets"},
      {"[1.2.3.4]:80", "IPv6"},
      {"[::1:80", "IPv6"},
      {"127.1:80", "four numbers"},
      {"1.2.3.256:80", "0 to 255"},
      {"a b:80", "host name"},
      {"http://a:80", "URL"},
      {std::string("a\0b:80", 6), "host name"},
      {std::string(254, 'a') + ":80", "253"}};
  for (const auto& [text, cause] : cases) {
    std::error_code error;
    HostPort::parse(text, error);
    EXPECT_EQ(error, errc::invalid_argument) << text;
    EXPECT_TRUE(contains(error.message(), cause)) << text;
  }
}

void echoOnce(const std::string& host) {
  auto listener = TcpListener::bind(host + ":0");
  auto server = async([&] {
    auto peer = listener.accept();
    peer.writeAll(readToEnd(peer));
  });
  auto client = TcpStream::connect(host + ":" + std::to_string(listener.port()), 1h);
  EXPECT_EQ(client.writeAll("hello"), 5U);
  client.shutdownWrite();
  std::array<std::byte, 1> first{};
  EXPECT_EQ(client.read(first), 1U);
  EXPECT_EQ(first[0], std::byte{'h'});
  EXPECT_EQ(readToEnd(client), "ello");
  server.get();
}

TEST(Tcp, EchoesOverIpv4AndByName) {
  for (const char* host : {"127.0.0.1", "localhost"}) {
    echoOnce(host);
    onVirtual([&] { echoOnce(host); });
  }
}

TEST(Tcp, EchoesOverIpv6) {
  std::error_code error;
  TcpListener::bind("[::1]:0", error);
  if (error) GTEST_SKIP() << "no IPv6 loopback: " << error.message();
  onVirtual([] { echoOnce("[::1]"); });
}

TEST(Tcp, NoDelayIsOnAtBothEnds) {
  const Connection pair;
  for (const int socket : {pair.near.nativeHandle(), pair.far.nativeHandle()}) {
    int on = 0;
    socklen_t size = sizeof on;
    ASSERT_EQ(getsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, &size), 0);
    EXPECT_NE(on, 0);
  }
}

TEST(Tcp, FailuresNameTheOperationAndTheAddress) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  const std::string address = addressOf(listener);
  Connection pair(listener);
  auto message = messageOf<std::system_error>;
  EXPECT_TRUE(contains(message([&] { TcpListener::bind(address); }), "bind to " + address));
  EXPECT_TRUE(contains(message([&] { listener.accept(0s); }), "accept on " + address));
  EXPECT_TRUE(contains(message([&] { readSome(pair.near, 0s); }), "read from " + address));
  pair.near.close();
  EXPECT_TRUE(contains(message([&] { pair.near.writeAll("x"); }), "write to " + address));
  listener.close();
  EXPECT_TRUE(contains(message([&] { TcpStream::connect(address); }), "connect to " + address));
  EXPECT_EQ(codeOf([&] { TcpStream::connect(address); }), errc::connection_refused);
  EXPECT_TRUE(
      contains(message([] { TcpStream::connect("nonsense"); }), "nonsense: the port is missing"));
}

TEST(Tcp, ASocketThatIsNotOpenFailsEachCall) {
  TcpStream stream;
  TcpListener listener;
  EXPECT_FALSE(stream.isOpen());
  EXPECT_EQ(codeOf([&] { readSome(stream); }), errc::bad_file_descriptor);
  EXPECT_EQ(codeOf([&] { stream.writeAll(""); }), errc::bad_file_descriptor);
  EXPECT_EQ(codeOf([&] { stream.shutdownWrite(); }), errc::bad_file_descriptor);
  EXPECT_EQ(codeOf([&] { listener.accept(); }), errc::bad_file_descriptor);
}

TEST(Tcp, DeadlinesEndEachCallOnTime) {
  simulated([] {
    auto listener = TcpListener::bind("127.0.0.1:0");
    Connection pair(listener);
    const auto start = Clock::now();
    EXPECT_EQ(codeOf([&] { listener.accept(1s); }), errc::timed_out);
    EXPECT_EQ(codeOf([&] { readSome(pair.near, 2s); }), errc::timed_out);

    // With its queue full, the kernel ignores further requests.
    ASSERT_EQ(listen(listener.nativeHandle(), 0), 0);
    const auto queued = TcpStream::connect(addressOf(listener));
    EXPECT_EQ(codeOf([&] { TcpStream::connect(addressOf(listener), 4s); }), errc::timed_out);
    EXPECT_EQ(Clock::now() - start, 7s);
  });
}

TEST(Tcp, AReadWithNoTimeLeftStillTakesWhatHasArrived) {
  onVirtual([] {
    Connection pair;
    for (int i = 0; i < 100; ++i) {
      pair.near.writeAll("x");
      pollfd arrived{pair.far.nativeHandle(), POLLIN, 0};
      ASSERT_EQ(poll(&arrived, 1, -1), 1);
      ASSERT_EQ(readSome(pair.far, 0s), "x");
    }
  });
}

TEST(Tcp, AFailedWriteTellsHowMuchItSent) {
  const std::string flood(16 << 20, 'x');
  Connection pair;
  std::size_t sent = 0;
  try {
    pair.near.writeAll(flood, 5ms);
  } catch (const WriteError& error) {
    EXPECT_EQ(error.code(), errc::timed_out);
    sent += error.bytesSent();
  }
  EXPECT_GT(sent, 0U);
  std::error_code error;
  sent += pair.near.writeAll(flood, 0s, error);
  EXPECT_EQ(error, errc::timed_out);

  const auto writer = startVirtual([&] {
    try {
      pair.near.writeAll(flood, error);
    } catch (const WriteCancelled& cancelled) {
      sent += cancelled.bytesSent();
    }
  });
  awaitParked(writer);
  writer.cancel();
  writer.join();
  pair.near.shutdownWrite();
  EXPECT_EQ(readToEnd(pair.far).size(), sent);
}

TEST(Tcp, WritingToAClosedPeerRaisesNoSignal) {
  auto body = [] {
    Connection pair;
    pair.far.close();
    for (std::error_code error; error != errc::broken_pipe;) pair.near.writeAll("x", error);
    EXPECT_EQ(codeOf([&] { pair.near.writeAll("x"); }), errc::broken_pipe);
  };
  body();
  onVirtual(body);
}

TEST(Tcp, ConcurrentWritesDoNotInterleave) {
  constexpr std::size_t size = 3 << 20;
  Connection pair;
  auto reader = async([&] { return readToEnd(pair.far); });
  inParallel(
      3, [&](int index) { pair.near.writeAll(std::string(size, static_cast<char>('a' + index))); });
  pair.near.shutdownWrite();
  const std::string all = reader.get();
  ASSERT_EQ(all.size(), 3 * size);
  for (std::size_t start = 0; start < all.size(); start += size) {
    EXPECT_GE(all.find_first_not_of(all[start], start), start + size);
  }
}

}  // namespace
}  // namespace weft::test
