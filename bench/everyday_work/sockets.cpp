// Pipes, sockets and name lookup.

#include <netdb.h>
#include <poll.h>

#include <weft/endpoint.hpp>
#include <weft/udp_socket.hpp>
#include <weft/unix_socket.hpp>

#include "connections.hpp"
#include "transfers.hpp"

namespace everyday {
namespace {

using weft::test::checked;
using weft::test::Ends;
using weft::test::Fd;

constexpr double socketGoal = 0.8;
constexpr double lookupGoal = 1.2;

void readAll(int descriptor, std::string& buffer) {
  fillBy(buffer, [&](char* data, std::size_t size) { return read(descriptor, data, size); });
}

struct PipeEnd {
  void send(const std::string& text) const { weft::test::put(out, text); }
  void receive(std::string& buffer) const { readAll(in, buffer); }

  Fd in;
  Fd out;
};

struct SocketEnd {
  void send(const std::string& text) const { weft::test::put(socket, text); }
  void receive(std::string& buffer) const { readAll(socket, buffer); }

  Fd socket;
};

// A non-blocking socket that waits in `poll`, as libpq and libcurl have theirs.
struct PolledEnd {
  explicit PolledEnd(Fd connected) : socket(std::move(connected)) {
    weft::test::setNonBlocking(socket);
  }

  void send(const std::string& text) const {
    check(::send(socket, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text), "sending");
  }
  void receive(std::string& buffer) const {
    fillBy(buffer, [&](char* data, std::size_t size) {
      pollfd wanted{socket, POLLIN, 0};
      checked(poll(&wanted, 1, 60'000));
      return recv(socket, data, size, 0);
    });
  }

  Fd socket;
};

struct DatagramEnd {
  void send(const std::string& text) { socket.sendTo(text, peer); }
  void receive(std::string& buffer) {
    check(socket.receive(buffer).size == buffer.size(), "a whole datagram");
  }

  weft::UdpSocket socket;
  weft::Endpoint peer;
};

struct LibcDatagramEnd {
  void send(const std::string& text) const {
    checked(sendto(socket, text.data(), text.size(), 0, reinterpret_cast<const sockaddr*>(&peer),
                   sizeof(sockaddr_in)));
  }
  void receive(std::string& buffer) const {
    sockaddr_storage sender{};
    socklen_t size = sizeof sender;
    check(recvfrom(socket, buffer.data(), buffer.size(), 0, reinterpret_cast<sockaddr*>(&sender),
                   &size) == std::ssize(buffer),
          "a whole datagram");
  }

  Fd socket;
  sockaddr_storage peer;
};

template <class End>
std::pair<End, End> endsOf(Ends ends) {
  return {End{std::move(ends.near)}, End{std::move(ends.far)}};
}

std::pair<StreamEnd, StreamEnd> endsOf(auto streams) {
  return {StreamEnd{std::move(streams.first)}, StreamEnd{std::move(streams.second)}};
}

std::pair<PipeEnd, PipeEnd> libcPipes() {
  Ends there = weft::test::pipeEnds();
  Ends back = weft::test::pipeEnds();
  return {PipeEnd{std::move(back.near), std::move(there.far)},
          PipeEnd{std::move(there.near), std::move(back.far)}};
}

auto libcUnix() { return endsOf<SocketEnd>(weft::test::unixEnds()); }
auto libcTcp() { return endsOf<SocketEnd>(tcpDescriptors()); }
auto polledTcp() { return endsOf<PolledEnd>(tcpDescriptors()); }
auto weftUnix() { return endsOf(weft::UnixStream::pair()); }
auto weftTcp() { return endsOf(tcpStreams()); }

std::pair<LibcDatagramEnd, LibcDatagramEnd> libcUdp() {
  weft::test::Bound near(AF_INET, SOCK_DGRAM);
  weft::test::Bound far(AF_INET, SOCK_DGRAM);
  return {LibcDatagramEnd{std::move(near.socket), far.storage},
          LibcDatagramEnd{std::move(far.socket), near.storage}};
}

std::pair<DatagramEnd, DatagramEnd> weftUdp() {
  DatagramEnd near{weft::UdpSocket::bind("127.0.0.1:0"), {}};
  DatagramEnd far{weft::UdpSocket::bind("127.0.0.1:0"), near.socket.localAddress()};
  near.peer = far.socket.localAddress();
  return {std::move(near), std::move(far)};
}

// The client sends a byte and waits for the server to close. So TIME_WAIT falls to the server's
// port, and the machine's ephemeral ports do not run out.
Timing connectByLibc(long rounds, int pairs) {
  std::vector<weft::test::Listening> listeners(pairs);
  return repeatInPairs(
      pairs, rounds,
      [&](int pair, long) {
        const Fd client = listeners[pair].connected();
        char byte = 'x';
        check(write(client, &byte, 1) == 1 && read(client, &byte, 1) == 0, "the server closes");
      },
      [&](int pair, long) {
        char byte = 0;
        check(read(listeners[pair].accepted(), &byte, 1) == 1 && byte == 'x', "the byte arrives");
      });
}

Timing connectByWeft(long rounds, int pairs) {
  std::vector<weft::TcpListener> listeners(pairs);
  std::vector<std::string> addresses;
  for (weft::TcpListener& listener : listeners) {
    listener = weft::TcpListener::bind("127.0.0.1:0");
    addresses.push_back(listener.localAddress().toString());
  }
  return repeatInPairs(
      pairs, rounds,
      [&](int pair, long) {
        auto client = weft::TcpStream::connect(addresses[pair]);
        client.writeAll("x");
        std::array<char, 1> byte{};
        check(client.read(byte) == 0, "the server closes");
      },
      [&](int pair, long) {
        std::array<char, 1> byte{};
        check(listeners[pair].accept().read(byte) == 1 && byte[0] == 'x', "the byte arrives");
      });
}

// One client, and many threads that wait for its datagrams on one socket.
template <class Connect>
Timing serveFromOneSocket(long rounds, int servers, Connect connect) {
  auto ends = connect();
  const auto elapsed = timeThreads(servers + 1, [&](int thread) {
    std::string message(echoSize, '.');
    if (thread == servers) {
      for (long round = 0; round < rounds * servers; ++round) {
        ends.first.send(message);
        ends.first.receive(message);
      }
      return;
    }
    for (long round = 0; round < rounds; ++round) {
      ends.second.receive(message);
      ends.second.send(message);
    }
  });
  return {elapsed, rounds * servers};
}

Timing lookUpByLibc(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    check(getaddrinfo("localhost", "80", &hints, &found) == 0, "localhost has an address");
    freeaddrinfo(found);
  });
}

Timing lookUpByWeft(long rounds, int threads) {
  return repeat(threads, rounds, [](int, long) {
    check(!weft::Endpoint::resolve("localhost:80").empty(), "localhost has an address");
  });
}

}  // namespace

void addSockets() {
  for (const int threads : {1, 8}) {
    add(named("lookup", threads), "libc", with(lookUpByLibc, threads), lookupGoal);
    add(named("lookup", threads), "weft", with(lookUpByWeft, threads), lookupGoal);
  }
  for (const int pairs : {1, 64})
    add(named("echo-pipe", pairs), "libc", echoes(pairs, libcPipes), socketGoal);
  for (const int pairs : {1, 64}) {
    add(named("echo-unix", pairs), "libc", echoes(pairs, libcUnix), socketGoal);
    add(named("echo-unix", pairs), "weft", echoes(pairs, weftUnix), socketGoal);
  }
  for (const int pairs : {1, 64}) {
    add(named("echo-tcp", pairs), "libc", echoes(pairs, libcTcp));
    add(named("echo-tcp", pairs), "libc-poll", echoes(pairs, polledTcp));
    add(named("echo-tcp", pairs), "weft", echoes(pairs, weftTcp));
  }
  for (const int pairs : {1, 64}) {
    add(named("echo-udp", pairs), "libc", echoes(pairs, libcUdp));
    add(named("echo-udp", pairs), "weft", echoes(pairs, weftUdp));
  }
  for (const int servers : {100, 1000}) {
    add(named("share-udp", servers), "libc",
        with(serveFromOneSocket<decltype(&libcUdp)>, servers, libcUdp));
    add(named("share-udp", servers), "weft",
        with(serveFromOneSocket<decltype(&weftUdp)>, servers, weftUdp));
  }
  for (const int pairs : {1, 16}) {
    add(named("connect", pairs), "libc", with(connectByLibc, pairs), socketGoal);
    add(named("connect", pairs), "weft", with(connectByWeft, pairs), socketGoal);
  }
  for (const int pairs : {1, 16}) add(named("bulk-pipe", pairs), "libc", bulk(pairs, libcPipes));
  for (const int pairs : {1, 16}) {
    add(named("bulk-tcp", pairs), "libc", bulk(pairs, libcTcp));
    add(named("bulk-tcp", pairs), "weft", bulk(pairs, weftTcp));
  }
}

}  // namespace everyday
