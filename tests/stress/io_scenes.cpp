#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "scenes.hpp"

namespace stress {
namespace {

std::string numberedBytes(Play& play) {
  std::string bytes(1 + play.below(1 << play.below(18)), '\0');
  const int first = play.below(251);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>((first + i) % 251);
  return bytes;
}

void transfer(Play play, weft::Stream& from, weft::Stream& to) {
  const std::string bytes = numberedBytes(play);
  auto writer = weft::async([&, own = play.fork()]() mutable {
    std::error_code error;
    for (std::string_view rest = bytes; !rest.empty(); own.dawdle()) {
      rest.remove_prefix(from.writeAll(rest.substr(0, 1 + own.below(30'000)), own.moment(), error));
      require(!error || error == std::errc::timed_out, "a write only times out");
    }
    from.shutdownWrite();
  });
  std::string received;
  std::vector<char> buffer(8192);
  for (std::error_code error;;) {
    const std::size_t count = to.read(buffer, play.moment(), error);
    require(!error || error == std::errc::timed_out, "a read only times out");
    if (count == 0 && !error) break;
    received.append(buffer.data(), count);
  }
  writer.get();
  require(received == bytes, "bytes are neither lost nor repeated");
}

void unixSockets(Play play) {
  auto [from, to] = weft::UnixStream::pair();
  transfer(play, from, to);
}

// Seldom, since each connection keeps a port for a minute.
void tcpSockets(Play play) {
  if (play.below(30) != 0) return;
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  auto accepted = weft::async([&] { return listener.accept(); });
  auto from = weft::TcpStream::connect("127.0.0.1:" + std::to_string(listener.port()));
  auto to = accepted.get();
  transfer(play, from, to);
}

void closedUnderAReader(Play play) {
  auto ends = weft::UnixStream::pair();
  auto reader = weft::async([&] {
    std::array<char, 8> buffer{};
    std::error_code error;
    ends.first.read(buffer, error);
    return error;
  });
  play.dawdle();
  ends.first.close();
  require(reader.get() == std::errc::bad_file_descriptor, "closing fails a parked read");
}

void libcCalls(Play play) {
  std::array<int, 2> ends{};
  require((play.below(2) == 0 ? pipe(ends.data())
                              : socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data())) == 0,
          "there are descriptors");
  const std::string bytes = numberedBytes(play);
  auto writer = weft::async([&] {
    require(std::cmp_equal(write(ends[1], bytes.data(), bytes.size()), bytes.size()),
            "a blocking write writes all");
    close(ends[1]);
  });
  std::string received;
  std::vector<char> buffer(8192);
  for (ssize_t count = 1; count > 0; received.append(buffer.data(), count)) {
    pollfd watched{ends[0], POLLIN, 0};
    if (play.below(2) == 0) require(poll(&watched, 1, -1) == 1, "poll waits for its event");
    require((count = read(ends[0], buffer.data(), buffer.size())) >= 0,
            "a blocking read does not fail");
  }
  writer.get();
  close(ends[0]);
  require(received == bytes, "bytes are neither lost nor repeated");
}

// Readers of either kind are cancelled at random, and each goes on where the last one stopped.
void cancelledReads(Play play) {
  auto ends = weft::UnixStream::pair();
  const bool throughLibc = play.below(2) == 0;
  if (throughLibc) fcntl(ends.second.nativeHandle(), F_SETFL, 0);
  const std::string bytes = numberedBytes(play);
  auto writer = weft::async([&, own = play.fork()]() mutable {
    for (std::size_t sent = 0; sent < bytes.size(); sent += 5000, own.dawdle())
      ends.first.writeAll(std::string_view(bytes).substr(sent, 5000));
  });
  std::string received;
  while (received.size() < bytes.size()) {
    const auto reader = weft::startVirtual([&] {
      for (std::vector<char> buffer(8192);;) {
        const ssize_t count = throughLibc
                                  ? read(ends.second.nativeHandle(), buffer.data(), buffer.size())
                                  : static_cast<ssize_t>(ends.second.read(buffer));
        if (count < 0) return require(errno == ECANCELED, "only the cancellation fails a read");
        received.append(buffer.data(), count);
      }
    });
    weft::this_thread::sleepFor(play.moment());
    reader.cancel();
    reader.join();
  }
  writer.get();
  require(received == bytes, "a cancelled read loses nothing");
}

void datagrams(Play play) {
  auto server = weft::UdpSocket::bind("127.0.0.1:0");
  auto client = weft::UdpSocket::connect(server.localAddress().toString());
  auto echo = weft::async([&] {
    std::array<char, 8> buffer{};
    const weft::Datagram got = server.receive(buffer);
    server.sendTo({buffer.data(), got.size}, got.sender);
  });
  play.dawdle();
  client.send("ping");
  std::array<char, 8> buffer{};
  require(client.receive(buffer).size == 4, "a datagram comes back");
  echo.get();
}

void files(Play play) {
  if (play.below(10) != 0) return;
  const auto path =
      std::filesystem::temp_directory_path() /
      ("weft-stress-" + std::to_string(getpid()) + '-' + std::to_string(weft::this_thread::id()));
  const std::string bytes = numberedBytes(play);
  auto file = weft::File::open(path.string(), weft::OpenMode::createNew);
  std::filesystem::remove(path);
  const auto abandoned = weft::startVirtual([&] { file.writeAt(0, bytes), file.sync(); });
  play.dawdle();
  abandoned.cancel();
  abandoned.join();
  file.writeAt(0, bytes);
  std::string back(bytes.size(), '\0');
  const std::size_t count = play.below(2) == 0
                                ? file.readAt(0, back)
                                : pread(file.nativeHandle(), back.data(), back.size(), 0);
  require(count == bytes.size() && back == bytes, "a file gives back what it got");
}

constexpr std::array io{
    Scene{"Unix sockets", unixSockets},
    Scene{"TCP", tcpSockets},
    Scene{"close", closedUnderAReader},
    Scene{"libc", libcCalls},
    Scene{"cancelled reads", cancelledReads},
    Scene{"UDP", datagrams},
    Scene{"files", files},
};

}  // namespace

std::span<const Scene> ioScenes() { return io; }

}  // namespace stress
