// TLS on loopback TCP. The working directory has the certificate, which bench/everyday makes.

#include <openssl/ssl.h>

#include <memory>
#include <weft/tls.hpp>

#include "connections.hpp"
#include "transfers.hpp"

namespace everyday {
namespace {

constexpr const char* certificateFile = "localhost.pem";
constexpr const char* keyFile = "localhost.key";

// OpenSSL as it comes, on a blocking socket.
struct OpenSslEnd {
  OpenSslEnd(weft::test::Fd connected, SSL_CTX* context)
      : socket(std::move(connected)), session(SSL_new(context), SSL_free) {
    SSL_set_fd(session.get(), socket);
  }

  void send(const std::string& text) const {
    check(SSL_write(session.get(), text.data(), static_cast<int>(text.size())) > 0, "SSL_write");
  }
  void receive(std::string& buffer) const {
    fillBy(buffer, [&](char* data, std::size_t size) {
      return SSL_read(session.get(), data, static_cast<int>(size));
    });
  }

  weft::test::Fd socket;
  std::unique_ptr<SSL, void (*)(SSL*)> session;
};

SSL_CTX* newContext() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  check(SSL_CTX_use_certificate_chain_file(context, certificateFile) == 1 &&
            SSL_CTX_use_PrivateKey_file(context, keyFile, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_load_verify_file(context, certificateFile) == 1,
        "loading localhost.pem and localhost.key");
  return context;
}

std::pair<OpenSslEnd, OpenSslEnd> openSslPair() {
  static SSL_CTX* const context = newContext();
  weft::test::Ends ends = tcpDescriptors();
  OpenSslEnd client(std::move(ends.near), context);
  OpenSslEnd server(std::move(ends.far), context);
  const auto join =
      startThread([&] { check(SSL_accept(server.session.get()) == 1, "SSL_accept"); });
  SSL_set_verify(client.session.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set1_host(client.session.get(), "localhost");
  check(SSL_connect(client.session.get()) == 1, "SSL_connect");
  join();
  return {std::move(client), std::move(server)};
}

std::pair<StreamEnd, StreamEnd> weftPair() {
  static const weft::TlsServerContext serving(
      {.certificateFile = certificateFile, .keyFile = keyFile});
  static const weft::TlsClientContext trusting({.caFile = certificateFile});
  auto streams = tcpStreams();
  StreamEnd server;
  const auto join = startThread(
      [&] { server.stream = weft::TlsStream::accept(std::move(streams.second), serving); });
  StreamEnd client{weft::TlsStream::connect(std::move(streams.first), "localhost", trusting)};
  join();
  return {std::move(client), std::move(server)};
}

Workload handshakes(int threads, auto connect) {
  return [=](long rounds) { return repeat(threads, rounds, [=](int, long) { connect(); }); };
}

}  // namespace

void addTls() {
  add("tls-handshake/8", "openssl", handshakes(8, openSslPair));
  add("tls-handshake/8", "weft", handshakes(8, weftPair));
  for (const int pairs : {1, 16}) {
    add(named("tls-echo", pairs), "openssl", echoes(pairs, openSslPair));
    add(named("tls-echo", pairs), "weft", echoes(pairs, weftPair));
  }
  for (const int pairs : {1, 8}) {
    add(named("tls-bulk", pairs), "openssl", bulk(pairs, openSslPair));
    add(named("tls-bulk", pairs), "weft", bulk(pairs, weftPair));
  }
}

}  // namespace everyday
