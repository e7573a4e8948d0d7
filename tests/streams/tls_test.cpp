#include <sys/socket.h>
#include <unistd.h>

#include "stream_kinds.hpp"

namespace weft::test {
namespace {

struct Outcome {
  std::string client;
  std::string server;
};

// Each side gives the subject and protocol that it saw, or its error.
Outcome converse(const TlsClientOptions& client, const TlsServerOptions& server,
                 const std::string& host) {
  auto tell = [](const std::function<TlsStream()>& shakeHands) -> std::string {
    try {
      TlsStream stream = shakeHands();
      stream.writeAll("x");
      readSome(stream);
      return stream.peerSubject() + ' ' + stream.protocol();
    } catch (const std::system_error& error) {
      return error.what();
    }
  };
  Connection connection;
  auto far = async([&] {
    return tell(
        [&] { return TlsStream::accept(std::move(connection.far), TlsServerContext(server)); });
  });
  return {tell([&] {
            return TlsStream::connect(std::move(connection.near), host, TlsClientContext(client));
          }),
          far.get()};
}

class Tls : public testing::Test {
 protected:
  static void SetUpTestSuite() { shared.emplace(); }
  static void TearDownTestSuite() { shared.reset(); }

  static inline std::optional<Identity> shared;
  const Identity& identity = *shared;
  TlsClientOptions trusting{.caFile = identity.certificate};
  TlsServerOptions serving{identity.certificate, identity.key};
};

TEST_F(Tls, SessionTicketsLeaveAStreamReusableAndPartOfARecordDoesNot) {
  Streams streams = tlsStreams();
  waitReadable(streams.near.nativeHandle());
  awaitState([&] { return streams.near.isReusable(); });
  constexpr std::string_view recordBegins{"\x17\x03\x03\x00\x40part", 9};
  ASSERT_EQ(write(streams.far.nativeHandle(), recordBegins.data(), recordBegins.size()), 9);
  waitReadable(streams.near.nativeHandle());
  EXPECT_FALSE(streams.near.isReusable());
}

// Writes more than the reader's kernel takes, so that the rest is in the writer's when it closes.
std::size_t writeAheadAndClose(Stream& writer) {
  constexpr int room = 200'000;
  EXPECT_EQ(setsockopt(writer.nativeHandle(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room), 0);
  const std::string text(room, 'x');
  writer.writeAll(text);
  writer.close();
  return text.size();
}

TEST_F(Tls, UnreadTicketsLoseNoData) {
  Streams streams = tlsStreams();
  waitReadable(streams.near.nativeHandle());
  const std::size_t written = writeAheadAndClose(streams.near);
  EXPECT_EQ(readToEnd(streams.far).size(), written);
}

TEST_F(Tls, AFarewellThatComesAfterTheCloseLosesNoData) {
  Streams streams = tlsStreams();
  const std::size_t written = writeAheadAndClose(streams.far);
  streams.near.shutdownWrite();
  EXPECT_EQ(readToEnd(streams.near).size(), written);
}

// The server's tickets then cannot be sent.
TEST_F(Tls, AServerGetsTheDataOfAClientThatStoppedReadingInTheHandshake) {
  auto [near, relayNear] = UnixStream::pair();
  auto [relayFar, far] = UnixStream::pair();
  auto server = async([this, stream = std::move(far)]() mutable {
    TlsStream secure = TlsStream::accept(std::move(stream), TlsServerContext(serving));
    return readToEnd(secure);
  });
  auto client = async([this, stream = std::move(near)]() mutable {
    TlsStream::connect(std::move(stream), "localhost", TlsClientContext(trusting)).writeAll("bye");
  });
  relayFar.writeAll(readSome(relayNear));
  relayNear.writeAll(readSome(relayFar));
  client.get();
  ASSERT_EQ(shutdown(relayFar.nativeHandle(), SHUT_RD), 0);
  relayFar.writeAll(readToEnd(relayNear));
  EXPECT_EQ(server.get(), "bye");
}

TEST_F(Tls, VerifiesTheCertificateAndTheHostByDefault) {
  for (const char* host : {"localhost", "LOCALHOST.", "127.0.0.1"}) {
    EXPECT_EQ(converse(trusting, serving, host).client, "CN=localhost ");
  }
  const Outcome untrusted = converse({}, serving, "localhost");
  EXPECT_TRUE(contains(untrusted.client, "self-signed certificate"));
  EXPECT_TRUE(contains(untrusted.server, "unknown ca"));
  EXPECT_TRUE(contains(converse(trusting, serving, "other.test").client, "hostname mismatch"));
  EXPECT_TRUE(contains(converse(trusting, serving, "::1").client, "IP address mismatch"));
  for (const std::string& host :
       {std::string(), std::string("."), std::string("localhost\0x", 11)}) {
    EXPECT_NE(converse(trusting, serving, host).server, " ");
  }
  EXPECT_EQ(converse({.verifyServer = false}, serving, "other.test").client, "CN=localhost ");
}

TEST_F(Tls, CanAskForTheClientsCertificate) {
  const Identity client("client.test");
  serving.clientCaFile = client.certificate;
  EXPECT_TRUE(
      contains(converse(trusting, serving, "localhost").server, "did not return a certificate"));
  trusting.certificateFile = client.certificate;
  trusting.keyFile = client.key;
  EXPECT_EQ(converse(trusting, serving, "localhost").server, "CN=client.test ");
}

TEST_F(Tls, AgreesOnAProtocol) {
  serving.protocols = {"h2", "http/1.1"};
  trusting.protocols = {"http/1.1", "h2"};
  EXPECT_EQ(converse(trusting, serving, "localhost").client, "CN=localhost h2");
  trusting.protocols = {"other"};
  EXPECT_TRUE(contains(converse(trusting, serving, "localhost").client, "no application protocol"));
  EXPECT_THROW(TlsClientContext({.protocols = {""}}), std::invalid_argument);
}

TEST_F(Tls, NamesTheFileThatIsAtFault) {
  const Identity other;
  auto fault = [](const TlsServerOptions& options) {
    return messageOf<std::system_error>([&] { TlsServerContext{options}; });
  };
  EXPECT_TRUE(contains(fault({"missing.pem", identity.key}), "\"missing.pem\": No such file"));
  EXPECT_TRUE(contains(fault({identity.key, identity.key}), identity.key));
  EXPECT_TRUE(contains(fault({identity.certificate, other.key}), "key values mismatch"));
  EXPECT_TRUE(
      contains(messageOf<std::system_error>([&] { TlsClientContext({.caFile = identity.key}); }),
               identity.key));
}

TEST_F(Tls, AHandshakeEndsAtItsDeadlineOrOnNonsense) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  std::error_code error;
  EXPECT_FALSE(
      TlsStream::connect(addressOf(listener), TlsClientContext(trusting), 5ms, error).isOpen());
  EXPECT_EQ(error, std::errc::timed_out);

  Connection connection;
  connection.near.writeAll("GET / HTTP/1.1\r\n\r\n");
  TlsStream::accept(std::move(connection.far), TlsServerContext(serving), {}, error);
  EXPECT_EQ(error.message(), "http request");
}

TEST_F(Tls, ConnectsByNameAndKnowsItsAddresses) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  auto far = async([&] { return TlsStream::accept(listener.accept(), TlsServerContext(serving)); });
  const auto near = TlsStream::connect("localhost:" + std::to_string(listener.port()),
                                       TlsClientContext(trusting));
  EXPECT_EQ(near.peerAddress(), listener.localAddress());
  EXPECT_EQ(far.get().peerAddress(), near.localAddress());
}

TEST(TlsEnd, IsAnErrorAfterAWriteThatWasCutShort) {
  Streams streams = tlsStreams();
  std::error_code error;
  const std::size_t sent = streams.far.writeAll(std::string(100'000, 'x'), 0s, error);
  EXPECT_LT(sent, 100'000U);
  streams.far.close();
  EXPECT_EQ(codeOf([&] { readToEnd(streams.near); }), IoError::unexpectedEnd);
}

TEST(TlsEnd, IsAnErrorUnlessThePeerSaidFarewell) {
  Streams clean = tlsStreams();
  clean.far.writeAll("all");
  clean.far.close();
  EXPECT_EQ(readToEnd(clean.near), "all");

  Streams cut = tlsStreams();
  cut.far.writeAll("part");
  shutdown(cut.far.nativeHandle(), SHUT_WR);
  EXPECT_EQ(readSome(cut.near), "part");
  EXPECT_EQ(codeOf([&] { readSome(cut.near); }), IoError::unexpectedEnd);
}

}  // namespace
}  // namespace weft::test
