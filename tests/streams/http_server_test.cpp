#include <pthread.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <weft/http.hpp>

#include "stream_kinds.hpp"

namespace weft::test {
namespace {

constexpr std::string_view chunkedPost =
    " HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

std::string readThrough(Stream& stream, std::string_view end) {
  std::string text;
  for (char next = 0; !text.ends_with(end); text += next) stream.readExact({&next, 1});
  return text;
}

std::string withoutDates(std::string text) {
  for (std::size_t at = 0; (at = text.find("Date: ")) != text.npos;) {
    text.erase(at, text.find('\n', at) + 1 - at);
  }
  return text;
}

bool dumpHasThread(const std::string& name) {
  for (const StackGroup& group : snapshotThreads(Stacks::none).groups) {
    for (const auto& thread : group.threads) {
      if (thread.name == name) return true;
    }
  }
  return false;
}

class HttpServer : public testing::Test {
 protected:
  HttpServer() {
    // No test may depend on how soon its own client gets to run.
    options.limits.transferTimeout = 1h;
    options.limits.idleTimeout = 1h;
    options.limits.handlerTimeout = 1h;
    options.stopTimeout = 1h;
    routes.any("/echo",
               [](http::Request& request) { return http::Response{.body = request.body()}; });
    routes.post("/pipe", pipe, {.streamBody = true, .maxBody = 10 << 20});
    routes.get("/wait", [this](http::Request&) {
      entered.countDown();
      gate.wait();
      return http::Response{.body = "done"};
    });
  }

  static http::Response pipe(http::Request& request) {
    return {.stream = [&request](http::BodyWriter& out) {
      std::array<char, 3000> piece{};
      while (const std::size_t size = request.read(piece)) out.write({piece.data(), size});
    }};
  }

  TcpStream connect(std::string_view first = {}) {
    if (!server) server.emplace(routes, options);
    auto client = TcpStream::connect(server->localAddress().toString());
    client.writeAll(first);
    return client;
  }

  std::string answerTo(const std::string& request) {
    auto client = connect(request);
    client.shutdownWrite();
    return withoutDates(readToEnd(client));
  }

  // For a test in which a limit expires. The server starts and stops under the test clock.
  void onTestClock(const std::function<void()>& body) {
    simulated([&] {
      body();
      server.reset();
    });
  }

  Latch entered{1};
  Latch gate{1};
  http::Router routes;
  http::ServerOptions options{.address = "127.0.0.1:0"};
  std::optional<http::Server> server;
};

TEST_F(HttpServer, FramesEachResponseAsItsRequestNeeds) {
  routes.get("/own", [](http::Request&) {
    return http::Response{
        http::Status{299}, {{"content-length", "9"}, {"Connection", "close"}}, "x"};
  });
  routes.get("/none", [](http::Request&) {
    return http::Response{http::Status::noContent, {}, "x"};
  });
  EXPECT_EQ(answerTo("POST http://host/echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab\r\n"
                     "HEAD /echo HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\nc"
                     "GET /none HTTP/1.1\r\nHost: a\r\n\r\nGET /own HTTP/1.1\r\nHost: a\r\n\r\nGET "
                     "/echo HTTP/1.1\r\nHost: a\r\n\r\n"),
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab"
            "HTTP/1.0 200 OK\r\nContent-Length: 1\r\nConnection: keep-alive\r\n\r\n"
            "HTTP/1.1 204 No Content\r\n\r\n"
            "HTTP/1.1 299 \r\nContent-Length: 1\r\nConnection: close\r\n\r\nx");
  EXPECT_EQ(
      answerTo("POST /pipe HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nab"),
      "HTTP/1.0 200 OK\r\nConnection: close\r\n\r\nab");
}

TEST_F(HttpServer, DatesItsResponses) {
  const std::time_t before = std::time(nullptr);
  auto client = connect("GET /echo HTTP/1.1\r\nHost: a\r\n\r\n");
  readThrough(client, "Date: ");
  const std::string date = readThrough(client, "\r\n");
  Strings possible;
  for (std::time_t each = before; each <= std::time(nullptr) + 1; ++each) {
    std::tm parts{};
    std::array<char, 64> text{};
    std::strftime(text.data(), text.size(), "%a, %d %b %Y %T GMT\r\n", gmtime_r(&each, &parts));
    possible.emplace_back(text.data());
  }
  EXPECT_EQ(std::ranges::count(possible, date), 1) << date;
}

TEST_F(HttpServer, ReadsARequestHoweverItIsCutUp) {
  const std::string request =
      "PUT /echo HTTP/1.1\r\nHost: a\r\nA: b\r\n c\r\nTransfer-Encoding: Chunked\r\n\r\n"
      "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: t\r\n\r\n";
  auto client = connect();
  for (std::size_t cut = 1; cut < request.size(); ++cut) {
    client.writeAll(request.substr(0, cut));
    this_thread::sleepFor(100us);
    client.writeAll(request.substr(cut));
    ASSERT_TRUE(readThrough(client, "\r\n\r\n").starts_with("HTTP/1.1 200")) << cut;
    ASSERT_EQ(readThrough(client, "c"), "abc");
  }
}

TEST_F(HttpServer, StreamsBothWaysAtOnce) {
  auto client = connect(
      "POST /pipe HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nTransfer-Encoding: "
      "chunked\r\n\r\n");
  EXPECT_EQ(readThrough(client, "\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_TRUE(contains(readThrough(client, "\r\n\r\n"), "Transfer-Encoding: chunked"));
  for (const std::string chunk : {"1\r\na\r\n", "a\r\n0123456789\r\n", "0\r\n\r\n"}) {
    client.writeAll(chunk);
    EXPECT_EQ(readThrough(client, chunk), chunk);
  }

  const std::string large = numbered(200'000);
  auto writer = async([&] {
    client.writeAll("POST /pipe HTTP/1.0\r\nContent-Length: " + std::to_string(large.size()) +
                    "\r\n\r\n" + large);
  });
  readThrough(client, "\r\n\r\n");
  EXPECT_TRUE(readToEnd(client) == large);
  writer.get();
}

TEST_F(HttpServer, ResetsAConnectionWhoseStreamedResponseIsNotWhole) {
  ErrorLog log;
  routes.get("/{length}", [](http::Request& request) {
    return http::Response{.stream = [](http::BodyWriter& out) { out.write("ab"); },
                          .streamLength = std::stoul(request.param("length"))};
  });
  EXPECT_EQ(
      answerTo("GET /2 HTTP/1.1\r\nHost: a\r\n\r\nHEAD /3 HTTP/1.1\r\nHost: a\r\n\r\n"),
      "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabHTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n");
  for (const std::string& request :
       Strings{"GET /1 HTTP/1.1\r\nHost: a\r\n\r\n", "GET /3 HTTP/1.1\r\nHost: a\r\n\r\n",
               "POST /pipe" + std::string(chunkedPost) + "zz\r\n"}) {
    auto client = connect(request);
    EXPECT_EQ(codeOf([&] { readToEnd(client); }), std::errc::connection_reset) << request;
  }
  awaitState([&] { return log.entries().size() == 2; });
}

TEST_F(HttpServer, NeverTakesAnUnreadBodyForARequest) {
  routes.post("/deaf", [](http::Request&) { return http::Response(); }, {.streamBody = true});
  EXPECT_EQ(answerTo("POST /deaf HTTP/1.1\r\nHost: a\r\nContent-Length: 31\r\n\r\nGET /echo "
                     "HTTP/1.1\r\nHost: a\r\n\r\n"),
            "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
}

TEST_F(HttpServer, RefusesBadRequestsAndGoesOnWithOthers) {
  options.limits.maxHeader = 200;
  options.limits.maxBody = 4;
  auto bystander = connect("POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na");
  const std::string post = "POST /echo HTTP/1.1\r\nHost: a\r\n";
  const std::string chunks = "POST /echo" + std::string(chunkedPost);
  for (const auto& [request, status] : std::vector<std::pair<std::string, const char*>>{

           {post + "A : b\r\n\r\n", "400"},

           {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400"},
           {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400"},
           {post + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "400"},
           {"POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400"},
           {post + "Content-Length: 3\r\n\r\nab", "400"},
           {chunks + "1\r\nab\r\n0\r\n\r\n", "400"},
           {chunks + "fffffffffffffffff\r\n", "400"},
           {chunks + "0\r\n\r", "400"},
           {post + "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n", "413"},
           {chunks + "3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n", "413"},
           {"GET /" + std::string(300, 'a') + " HTTP/1.1\r\nHost: a\r\n\r\n", "431"},
           {chunks + "1;" + std::string(300, 'a'), "431"},
           {chunks + "0\r\nA: " + std::string(300, 'a'), "431"}}) {
    const std::string answer = answerTo(request);
    EXPECT_EQ(answer.substr(9, 3), status) << request;
    EXPECT_TRUE(contains(answer, "Connection: close\r\n\r\n{\"error\":"));
  }
  bystander.writeAll("b");
  EXPECT_TRUE(readThrough(bystander, "\r\n\r\nab").starts_with("HTTP/1.1 200"));
}

TEST_F(HttpServer, NeedsOneHostFieldExceptInHttp10) {
  for (const auto& [fields, cause] : {std::pair<std::string, std::string>("", "no Host"),
                                      {"Host: a\r\nhost: a\r\n", "more than one Host"}}) {
    const std::string answer = answerTo("GET /echo HTTP/1.1\r\n" + fields + "\r\n");
    EXPECT_TRUE(answer.starts_with("HTTP/1.1 400") && contains(answer, cause)) << answer;
  }
  EXPECT_TRUE(answerTo("GET /echo HTTP/1.0\r\n\r\n").starts_with("HTTP/1.0 200"));
}

TEST_F(HttpServer, NamesABareLineFeedAsTheFaultAndDoesNotWaitForMore) {
  onTestClock([&] {
    for (const std::string request :
         {"GET /echo HTTP/1.1\nHost: a\n\n", "GET /echo HTTP/1.1\r\nHost: a\n\n",
          "GET /echo HTTP/1.1\r\nHost: a\r\n\n"}) {
      for (const std::size_t cut : {std::size_t{0}, std::size_t{5}, request.find("\n\n")}) {
        auto client = connect(request.substr(0, cut));
        TestClock::settle();
        client.writeAll(request.substr(cut));
        EXPECT_TRUE(contains(readToEnd(client), "LF alone")) << request << cut;
      }
    }
    EXPECT_FALSE(contains(answerTo("POST /echo HTTP/1.1\r\nA : b\r\n\r\nbody\n"), "LF alone"));
  });
}

TEST_F(HttpServer, DropsClientsThatAreIdleOrSlow) {
  options.limits.idleTimeout = 60s;
  options.limits.transferTimeout = 10s;
  routes.get("/endless", [this](http::Request&) {
    return http::Response{.stream = [this](http::BodyWriter& out) {
      const OnDestruction ended([this] { entered.countDown(); });
      for (const std::string piece(1 << 16, 'x');;) out.write(piece);
    }};
  });
  onTestClock([&] {
    const auto start = Clock::now();
    auto idle = connect();
    for (const char* part :
         {"GET /ec", "PUT /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na"}) {
      auto slow = connect(part);
      EXPECT_TRUE(readToEnd(slow).starts_with("HTTP/1.1 408"));
    }
    EXPECT_EQ(Clock::now() - start, 2 * 10s);
    EXPECT_EQ(readToEnd(idle), "");
    EXPECT_EQ(Clock::now() - start, 60s);
    const auto deaf = connect("GET /endless HTTP/1.1\r\nHost: a\r\n\r\n");
    entered.wait();
  });
}

TEST_F(HttpServer, AnIdleConnectionHasNoThread) {
  auto client = connect("GET /wait HTTP/1.1\r\nHost: a\r\n\r\n");
  entered.wait();
  awaitState([] { return dumpHasThread("GET /wait"); });
  gate.countDown();
  readThrough(client, "done");
  awaitState([] { return !dumpHasThread("GET /wait") && !dumpHasThread("http"); });
  client.writeAll("GET /echo HTTP/1.1\r\nHost: a\r\n\r\n");
  EXPECT_TRUE(readThrough(client, "\r\n\r\n").starts_with("HTTP/1.1 200"));
}

TEST_F(HttpServer, NamesAThreadAfterItsRouteUnlessTheHandlerHasNamedIt) {
  const auto sayName = [](http::Request&) { return http::text('<' + this_thread::name() + '>'); };
  routes.any("/a/rather/long/{path...}", sayName).get("/b", sayName);
  routes.get("/own", [=](http::Request& request) {
    pthread_setname_np(pthread_self(), "first");
    pthread_setname_np(pthread_self(), "own");
    return sayName(request);
  });
  const std::string answers = answerTo(
      "PUT /a/rather/long/way HTTP/1.1\r\nHost: a\r\n\r\nGET /b?c HTTP/1.1\r\nHost: a\r\n\r\n"
      "GET /own HTTP/1.1\r\nHost: a\r\n\r\n");
  for (const char* name : {"<* /a/rather/long/{path...}>", "<GET /b>", "<own>"}) {
    EXPECT_TRUE(contains(answers, name));
  }
  startVirtual("caller", [this] {
    http::Request request("GET", "/b");
    EXPECT_EQ(routes.handle(request).body, "<caller>");
  }).join();
}

TEST_F(HttpServer, AStopAnswersTheRequestsThatHaveBegunAndClosesTheRest) {
  auto idle = connect();
  auto busy = connect("GET /wait HTTP/1.1\r\nHost: a\r\n\r\n");
  entered.wait();
  auto partial = connect("GET /echo HT");
  auto stopped = async([&] { return server->stop(); });
  EXPECT_EQ(readToEnd(idle), "");
  partial.writeAll("TP/1.1\r\nHost: a\r\n\r\n");
  EXPECT_TRUE(contains(readToEnd(partial), "Content-Length: 0\r\nConnection: close"));
  EXPECT_FALSE(stopped.ready());
  gate.countDown();
  EXPECT_TRUE(readToEnd(busy).ends_with("Connection: close\r\n\r\ndone"));
  busy.close();
  partial.close();
  EXPECT_TRUE(stopped.get());
}

TEST_F(HttpServer, AStopCancelsHandlersAtItsTimeoutAndReportsThoseThatGoOn) {
  ErrorLog log;
  options.stopTimeout = 30s;
  routes.get("/stubborn/{id}", [this](http::Request&) {
    const Uncancellable stubborn;
    gate.wait();
    return http::Response();
  });
  onTestClock([&] {
    auto obedient = connect("GET /wait HTTP/1.1\r\nHost: a\r\n\r\n");
    const auto first = connect("GET /stubborn/1 HTTP/1.1\r\nHost: a\r\n\r\n");
    const auto second = connect("GET /stubborn/2 HTTP/1.1\r\nHost: a\r\n\r\n");
    auto stopped = async([&] { return server->stop(); });
    EXPECT_EQ(readToEnd(obedient), "");
    EXPECT_EQ(log.entries(), Strings{});
    TestClock::advance(10s);
    EXPECT_EQ(log.entries(),
              Strings{"GET /stubborn/{id}: weft: the HTTP server's stop still waits for 2 requests "
                      "that it has cancelled; see a thread dump"});
    EXPECT_FALSE(stopped.ready());
    gate.countDown();
    EXPECT_FALSE(stopped.get());
  });
}

TEST_F(HttpServer, AStopWaitsForTheDestructorsOfItsHandlersThreadLocals) {
  struct SlowToGo {
    ~SlowToGo() {
      begun.countDown();
      allowed.wait();
    }
    Latch& begun;
    Latch& allowed;
  };
  routes.get("/local", [this](http::Request&) {
    thread_local const SlowToGo local{entered, gate};
    return http::Response{};
  });
  answerTo("GET /local HTTP/1.1\r\nHost: a\r\n\r\n");
  entered.wait();
  auto stopped = async([&] { return server->stop(); });
  EXPECT_FALSE(stopped.waitFor(20ms));
  gate.countDown();
  EXPECT_TRUE(stopped.get());
}

TEST_F(HttpServer, RefusesAStopFromAHandlerAndBadLimits) {
  routes.get("/stop", [this](http::Request&) {
    return http::text(messageOf<std::logic_error>([this] { server->stop(); }));
  });
  EXPECT_TRUE(
      contains(answerTo("GET /stop HTTP/1.1\r\nHost: a\r\n\r\n"), "cannot stop its own server"));
  options.limits.idleTimeout = 0s;
  EXPECT_TRUE(
      contains(messageOf<std::invalid_argument>([&] { const http::Server bad(routes, options); }),
               "idleTimeout"));
}

TEST_F(HttpServer, ServesTlsAcrossIdleSpellsAndStopsBeforeAHandshake) {
  const Identity identity;
  options.tls = {identity.certificate, identity.key};
  auto silent = connect();
  auto plain = connect("GET /echo HTTP/1.1\r\nHost: a\r\n\r\n");
  auto client = TlsStream::connect(connect(), "localhost",
                                   TlsClientContext({.caFile = identity.certificate}));
  // The first fills the server's first buffer exactly, and leaves the second inside OpenSSL.
  std::string first = "PUT /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 972\r\n\r\n";
  first.resize(1024, 'a');
  for (int round = 0; round < 3; ++round) {
    client.writeAll(first + "PUT /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nz");
    EXPECT_TRUE(contains(readThrough(client, "\r\n\r\nz"), "Content-Length: 972"));
  }
  EXPECT_TRUE(server->url().starts_with("https://127.0.0.1:"));
  EXPECT_TRUE(server->stop());
  EXPECT_EQ(readToEnd(client), "");
  EXPECT_EQ(readToEnd(silent), "");
}

}  // namespace
}  // namespace weft::test
