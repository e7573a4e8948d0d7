#pragma once

#include <array>
#include <filesystem>

#include "harness.hpp"

namespace weft::test {

inline std::string addressOf(const TcpListener& listener) {
  return "127.0.0.1:" + std::to_string(listener.port());
}

/// Both ends of a loopback connection.
struct Connection {
  Connection() : Connection(TcpListener::bind("127.0.0.1:0")) {}
  explicit Connection(TcpListener&& listener) : Connection(listener) {}
  explicit Connection(TcpListener& listener)
      : near(TcpStream::connect(addressOf(listener))), far(listener.accept()) {}

  TcpStream near;
  TcpStream far;
};

inline std::string readSome(Stream& stream, Deadline deadline = {}) {
  std::string text(4096, '\0');
  text.resize(stream.read(text, deadline));
  return text;
}

inline std::string readToEnd(Stream& stream) {
  std::string all;
  for (std::string part; !(part = readSome(stream)).empty();) all += part;
  return all;
}

/// The code of the `std::system_error` that `call` throws.
inline std::error_code codeOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::system_error& error) {
    return error.code();
  }
  return {};
}

inline std::ptrdiff_t openDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace weft::test
