// UDP and Unix sockets, addresses and options.

#include <netinet/tcp.h>

#include <fstream>

#include "support/descriptors.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

bool hasIpv6() {
  std::error_code error;
  return TcpListener::bind("[::1]:0", error).isOpen();
}

TEST(Endpoint, IsWhatBothEndsSee) {
  for (const std::string host : {"127.0.0.1", "::1"}) {
    if (host == "::1" && !hasIpv6()) continue;
    auto listener = TcpListener::bind(HostPort{host, 0}.toString());
    const auto near = TcpStream::connect(listener.localAddress().toString());
    auto far = listener.accept();
    EXPECT_EQ(near.peerAddress(), listener.localAddress());
    EXPECT_EQ(far.localAddress(), listener.localAddress());
    far.close();
    EXPECT_EQ(far.peerAddress(), near.localAddress());
    EXPECT_EQ(far.peerAddress().host(), host);
    EXPECT_EQ(far.peerAddress().isIpv6(), host == "::1");
    EXPECT_EQ(far.localAddress().toString(), "no address");
  }
  EXPECT_EQ(Endpoint::resolve("[fe80::1%1]:80").at(0).toString(), "[fe80::1%1]:80");
  EXPECT_TRUE(contains(messageOf<std::system_error>([] { Endpoint::resolve("nowhere"); }),
                       "look up nowhere"));
}

TEST(SocketOptions, AreSetAndReadBackOrNamed) {
  Connection connection;
  TcpStream& stream = connection.near;
  stream.setOption(option::keepAlive, true);
  stream.setOption(option::keepAliveIdle, 2min);
  stream.setOption(SocketOption<bool>{IPPROTO_TCP, TCP_CORK, "TCP_CORK"}, false);
  EXPECT_TRUE(stream.getOption(option::keepAlive));
  EXPECT_EQ(stream.getOption(option::keepAliveIdle), 120s);
  EXPECT_TRUE(
      contains(messageOf<std::system_error>([&] { stream.setOption(option::keepAliveIdle, 0s); }),
               "set TCP_KEEPIDLE to 0 on 127.0.0.1:"));
  std::error_code error;
  stream.setOption(option::userTimeout, 1ms * (1L << 32), error);
  EXPECT_EQ(error, std::errc::invalid_argument);
  stream.close();
  EXPECT_FALSE(stream.getOption(option::noDelay, error));
  EXPECT_EQ(error, std::errc::bad_file_descriptor);
}

TEST(BindOptions, ShareAPortOrKeepIpv4Out) {
  const auto first = UdpSocket::bind("127.0.0.1:0", {.reusePort = true});
  const std::string address = first.localAddress().toString();
  EXPECT_EQ(codeOf([&] { UdpSocket::bind(address); }), std::errc::address_in_use);
  EXPECT_EQ(UdpSocket::bind(address, {.reusePort = true}).port(), first.port());
  if (!hasIpv6()) return;
  const SocketOption<bool> only{IPPROTO_IPV6, IPV6_V6ONLY, "IPV6_V6ONLY"};
  EXPECT_EQ(codeOf([] { TcpListener::bind("[::ffff:127.0.0.1]:0", {.ipv6Only = true}); }),
            std::errc::invalid_argument);
  EXPECT_FALSE(TcpListener::bind("[::ffff:127.0.0.1]:0").getOption(only));
}

TEST(Abort, GivesThePeerAnError) {
  Connection connection;
  connection.far.abort();
  EXPECT_EQ(codeOf([&] { readSome(connection.near); }), std::errc::connection_reset);
}

TEST(Udp, KeepsDatagramsApartAndTellsOfTruncation) {
  auto server = UdpSocket::bind("127.0.0.1:0");
  auto client = UdpSocket::connect(server.localAddress().toString());
  EXPECT_EQ(client.peerAddress(), server.localAddress());
  const auto echo = startVirtual([&] {
    std::string text(4, '-');
    for (int i = 0; i < 3; ++i) {
      const Datagram datagram = server.receive(text);
      server.sendTo(text.substr(0, datagram.size) + (datagram.truncated ? "+" : ""),
                    datagram.sender);
    }
  });
  awaitParked(echo);
  for (const char* text : {"four", "", "longer"}) client.send(text);
  std::string text(10, '-');
  for (const char* expected : {"four", "", "long+"})
    EXPECT_EQ(text.substr(0, client.receive(text).size), expected);
  echo.join();
}

TEST(Udp, FailuresTimeoutsAndCloses) {
  auto server = UdpSocket::bind("127.0.0.1:0");
  auto client = UdpSocket::connect(server.localAddress().toString());
  std::array<std::byte, 4> room{};
  EXPECT_EQ(codeOf([&] { server.receive(room, 1ms); }), std::errc::timed_out);
  EXPECT_EQ(codeOf([&] { server.send("x"); }), std::errc::destination_address_required);
  EXPECT_TRUE(contains(messageOf<std::system_error>([&] { client.send(std::string(70'000, 'x')); }),
                       "70000 bytes"));
  const auto cancelled = startVirtual([&] { EXPECT_THROW(server.receive(room), Cancelled); });
  const auto closed = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { server.receive(room); }), std::errc::bad_file_descriptor); });
  cancelled.cancel();
  cancelled.join();
  awaitParked(closed);
  server.close();
  closed.join();
  // The server's port may be another program's by now. The client refuses all but the server.
  auto stranger = UdpSocket::connect(client.localAddress().toString());
  stranger.send("x");
  EXPECT_EQ(codeOf([&] { stranger.receive(room); }), std::errc::connection_refused);
}

TEST(Unix, ConnectsByPathOrAbstractName) {
  const Scratch scratch;
  for (const std::string& path : {scratch / "socket", '@' + scratch / std::to_string(getpid())}) {
    auto listener = UnixListener::bind(path);
    EXPECT_EQ(codeOf([&] { listener.accept(1ms); }), std::errc::timed_out);
    auto far = async([&] { return listener.accept(); });
    UnixStream::connect(path).writeAll("hello");
    UnixStream accepted = far.get();
    EXPECT_EQ(readToEnd(accepted), "hello");
    EXPECT_EQ(accepted.path(), path);
    EXPECT_EQ(accepted.peerCredentials().process, getpid());
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch / ""), {}), 1);
}

TEST(Unix, BindReplacesOnlyADeadSocket) {
  const Scratch scratch;
  auto live = UnixListener::bind(scratch / "socket");
  EXPECT_EQ(codeOf([&] { UnixListener::bind(scratch / "socket"); }), std::errc::address_in_use);
  EXPECT_EQ(codeOf([&] { live.accept(0s); }), std::errc::timed_out)
      << "the look made no connection";
  live.close();
  EXPECT_TRUE(UnixListener::bind(scratch / "socket").isOpen());
  std::ofstream(scratch / "file") << "kept";
  EXPECT_EQ(codeOf([&] { UnixListener::bind(scratch / "file"); }), std::errc::address_in_use);
  EXPECT_EQ(codeOf([] { UnixListener::bind(std::string(108, 'x')); }),
            std::errc::filename_too_long);
  EXPECT_EQ(codeOf([] { UnixStream::connect(""); }), std::errc::invalid_argument);
  EXPECT_TRUE(contains(messageOf<std::system_error>([] { UnixStream::connect("nowhere"); }),
                       "\"nowhere\": No such file"));
}

TEST(Unix, ConnectWaitsForRoomInTheQueue) {
  const Scratch scratch;
  auto listener = UnixListener::bind(scratch / "socket");
  listen(listener.nativeHandle(), 0);
  const auto first = UnixStream::connect(listener.path());
  EXPECT_EQ(codeOf([&] { UnixStream::connect(listener.path(), 0s); }), std::errc::timed_out);
  const auto second =
      startVirtual([&] { UnixStream::connect(listener.path()).writeAll("second"); });
  awaitParked(second);
  listener.accept();
  second.join();
  EXPECT_EQ(codeOf([&] { UnixStream::connect(listener.path(), 2ms); }), std::errc::timed_out);
  UnixStream accepted = listener.accept();
  EXPECT_EQ(readToEnd(accepted), "second");
}

TEST(Unix, APassedDescriptorLeavesNoBytesBehind) {
  auto [near, far] = UnixStream::pair();
  EXPECT_EQ(codeOf([&idle = near] { readSome(idle, 1ms); }), std::errc::timed_out);
  char byte = 'a';
  iovec piece{&byte, 1};
  struct {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes;
  } control{};
  const msghdr message{nullptr, 0, &piece, 1, &control, sizeof control, 0};
  *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  *CMSG_DATA(CMSG_FIRSTHDR(&message)) = STDERR_FILENO;
  checked(sendmsg(far.nativeHandle(), &message, 0));
  far.writeAll("b");
  this_thread::sleepFor(2ms);  // Lets both edges come first, which is the hard case.
  EXPECT_EQ(readSome(near), "a");
  EXPECT_EQ(readSome(near), "b");
}

}  // namespace
}  // namespace weft::test
