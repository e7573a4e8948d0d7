#pragma once

// Descriptors made with libc alone, as a program that knows nothing of Weft would.

#include <arpa/inet.h>
#include <fcntl.h>
#include <pty.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

namespace weft::test {

inline int checked(long result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "setting up a test");
  return static_cast<int>(result);
}

class Fd {
 public:
  explicit Fd(long result) : value_(checked(result)) {}
  Fd(Fd&& other) noexcept : value_(other.release()) {}
  ~Fd() { close(); }

  operator int() const { return value_; }
  int release() { return std::exchange(value_, -1); }
  void close() {
    if (value_ >= 0) ::close(release());
  }

 private:
  int value_;
};

/// What is written to `far` can be read from `near`.
struct Ends {
  Fd near;
  Fd far;
};

template <class T>
void setOption(int socket, int option, T value) {
  checked(setsockopt(socket, SOL_SOCKET, option, &value, sizeof value));
}

inline void setNonBlocking(int descriptor, bool on = true) {
  const int flags = fcntl(descriptor, F_GETFL);
  checked(fcntl(descriptor, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK));
}

/// A socket bound to a free loopback port, or to an abstract Unix name.
struct Bound {
  explicit Bound(int family = AF_INET, int type = SOCK_STREAM) : socket(::socket(family, type, 0)) {
    const sockaddr_in any{static_cast<sa_family_t>(family), 0, {htonl(INADDR_LOOPBACK)}, {}};
    checked(bind(socket, reinterpret_cast<const sockaddr*>(&any),
                 family == AF_UNIX ? sizeof(sa_family_t) : sizeof any));
    checked(getsockname(socket, address(), &size));
  }

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&storage); }
  int connect(int client) { return ::connect(client, address(), size); }
  Fd connected() {
    Fd client(::socket(storage.ss_family, SOCK_STREAM, 0));
    checked(connect(client));
    return client;
  }

  Fd socket;
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

struct Listening : Bound {
  explicit Listening(int family = AF_INET, int backlog = 128) : Bound(family) {
    checked(listen(socket, backlog));
  }

  Fd accepted() { return Fd(accept(socket, nullptr, nullptr)); }
};

inline Ends tcpEnds() {
  Listening listener;
  return {listener.connected(), listener.accepted()};
}

inline Ends unixEnds(int type = SOCK_STREAM) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, type, 0, ends.data()));
  return {Fd(ends[0]), Fd(ends[1])};
}

inline Ends pipeEnds() {
  std::array<int, 2> ends{};
  checked(pipe(ends.data()));
  return {Fd(ends[0]), Fd(ends[1])};
}

inline Ends terminalEnds() {
  int master = -1;
  int terminal = -1;
  termios raw{};
  cfmakeraw(&raw);
  checked(openpty(&master, &terminal, nullptr, &raw, nullptr));
  return {Fd(terminal), Fd(master)};
}

/// A new folder in the working directory, which unlike /tmp is on a disk.
class Scratch {
 public:
  Scratch() {
    if (!mkdtemp(folder_.data())) checked(-1);
  }
  ~Scratch() { std::filesystem::remove_all(folder_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] std::string operator/(const std::string& name) const {
    return folder_ + '/' + name;
  }

 private:
  std::string folder_ = "scratch-XXXXXX";
};

inline Ends fifoEnds() {
  const Scratch scratch;
  const std::string path = scratch / "fifo";
  checked(mkfifo(path.c_str(), 0600));
  Fd reading(open(path.c_str(), O_RDONLY | O_NONBLOCK));
  setNonBlocking(reading, false);
  return {std::move(reading), Fd(open(path.c_str(), O_WRONLY))};
}

inline void put(int descriptor, std::string_view text) {
  checked(write(descriptor, text.data(), text.size()));
}

inline std::string take(int descriptor, std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const int count = checked(read(descriptor, text.data() + done, size - done));
    if (count == 0) return text.substr(0, done);
    done += count;
  }
  return text;
}

/// Writes until the next write would wait. Returns how much that took.
inline std::size_t fill(int descriptor) {
  setNonBlocking(descriptor);
  std::size_t total = 0;
  const std::string block(4096, '.');
  for (long count = 0; (count = write(descriptor, block.data(), block.size())) > 0;) total += count;
  setNonBlocking(descriptor, false);
  return total;
}

inline std::string moreThanAnyBuffer() {
  std::string text;
  text.resize(32'000'000, 'x');
  return text;
}

/// Bytes in which a lost or repeated stretch would show.
inline std::string numbered(std::size_t size) {
  std::string text;
  for (int i = 0; text.size() < size; ++i) text += std::to_string(i) + ' ';
  text.resize(size);
  return text;
}

}  // namespace weft::test
