#pragma once

#include <weft/tls.hpp>

#include "support/descriptors.hpp"
#include "support/loopback.hpp"

namespace weft::test {

/// A self-signed certificate for `name` and 127.0.0.1, made by the openssl program.
struct Identity {
  explicit Identity(const std::string& name = "localhost") {
    const std::string command =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=" +
        name + " -addext subjectAltName=DNS:" + name + ",IP:127.0.0.1 -keyout " + key + " -out " +
        certificate + " 2>/dev/null";
    EXPECT_TRUE(waitForChild(startChild({"sh", "-c", command})).succeeded());
  }

  Scratch folder;
  std::string certificate = folder / "certificate.pem";
  std::string key = folder / "key.pem";
};

struct Streams {
  Stream near;
  Stream far;
};

inline Streams tcpStreams() {
  Connection connection;
  return {std::move(connection.near), std::move(connection.far)};
}

inline Streams unixStreams() {
  auto [near, far] = UnixStream::pair();
  return {std::move(near), std::move(far)};
}

inline Streams tlsStreams() {
  static const auto contexts = [] {
    const Identity identity;
    return std::pair(TlsClientContext({.caFile = identity.certificate}),
                     TlsServerContext({identity.certificate, identity.key}));
  }();
  Connection connection;
  auto far = async([&] { return TlsStream::accept(std::move(connection.far), contexts.second); });
  return {TlsStream::connect(std::move(connection.near), "localhost", contexts.first), far.get()};
}

struct StreamKind {
  const char* name;
  Streams (*make)();
};

inline void PrintTo(const StreamKind& kind, std::ostream* out) { *out << kind.name; }

class OnEachKind : public testing::TestWithParam<StreamKind> {
 protected:
  Streams streams = GetParam().make();
  Stream& near = streams.near;
  Stream& far = streams.far;
};

#define INSTANTIATE_FOR_EACH_KIND(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(                                                           \
      Each, Suite,                                                                    \
      testing::Values(StreamKind{"Tcp", tcpStreams}, StreamKind{"Unix", unixStreams}, \
                      StreamKind{"Tls", tlsStreams}),                                 \
      testing::PrintToStringParamName())

}  // namespace weft::test
