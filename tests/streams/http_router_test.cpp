#include <array>
#include <weft/http.hpp>

#include "support/harness.hpp"

namespace weft::test {
namespace {

using http::Status;

http::Handler saying(const std::string& word, const std::string& parameter = {}) {
  return [=](http::Request& request) {
    return http::text(parameter.empty() ? word : word + ' ' + request.param(parameter));
  };
}

http::Response ask(const http::Router& routes, const std::string& method,
                   const std::string& target) {
  http::Request request(method, target);
  return routes.handle(request);
}

TEST(HttpRouter, ChoosesTheMostSpecificRouteInWhateverOrderTheyWereAdded) {
  http::Router routes;
  routes.any("/{all...}", saying("all", "all"));
  routes.get("/users/{id}/files/{path...}", saying("file", "path"));
  routes.any("/users/{id}", saying("any", "id"));
  routes.get("/users/{id}", saying("user", "id"));
  routes.get("/users/me", saying("me")).add("HEAD", "/users/me", saying("head"));
  routes.get("/", saying("root"));
  for (const auto& [method, target, body] :
       std::vector<std::array<const char*, 3>>{{"GET", "/", "root"},
                                               {"GET", "/users/me?x=/1", "me"},
                                               {"GET", "/users/%6de", "me"},
                                               {"HEAD", "/users/me", "head"},
                                               {"HEAD", "/users/7", "user 7"},
                                               {"GET", "/users/a%2Fb+c", "user a/b+c"},
                                               {"PUT", "/users/me", "any me"},
                                               {"GET", "/users/", "all users/"},
                                               {"GET", "/users/7/files/a//b%20c", "file a//b c"},
                                               {"GET", "/users/7/files/", "file "},
                                               {"GET", "/users/7/files", "all users/7/files"}}) {
    EXPECT_EQ(ask(routes, method, target).body, body) << method << ' ' << target;
  }
}

TEST(HttpRouter, RefusesUnknownPathsAndMethodsAndBadEscapes) {
  http::Router routes;
  routes.get("/a/{x}", saying("")).get("/a/b", saying("")).del("/a/{x}", saying(""));
  EXPECT_EQ(ask(routes, "GET", "/a").status, Status::notFound);
  EXPECT_EQ(ask(routes, "OPTIONS", "*").status, Status::notFound);
  const http::Response response = ask(routes, "POST", "/a/b");
  EXPECT_EQ(response.status, Status::methodNotAllowed);
  EXPECT_EQ(response.headers.find("allow"), "GET, HEAD, DELETE");
  for (const char* target : {"/a/%", "/a/%4", "/a/%4x", "/a/%-1"}) {
    EXPECT_EQ(ask(routes, "GET", target).status, Status::badRequest) << target;
  }
}

TEST(HttpRouter, RefusesBadRoutesByName) {
  http::Router routes;
  routes.get("/a/{x}", saying(""));
  for (const char* pattern : {"", "a", "/a?b", "/{", "/}", "/{}", "/{...}", "/...}", "/b{x}",
                              "/{x}/{x}", "/{x...}/b", "/a/{y}"}) {
    EXPECT_TRUE(contains(messageOf<std::invalid_argument>([&] { routes.get(pattern, saying("")); }),
                         *pattern ? pattern : "must start"));
  }
  EXPECT_THROW(routes.get("/b", nullptr), std::invalid_argument);
  EXPECT_THROW(routes.add("G T", "/b", saying("")), std::invalid_argument);
}

TEST(HttpRouter, TurnsExceptionsIntoResponses) {
  ErrorLog log;
  http::Router routes;
  routes.get("/refused", [](http::Request&) -> http::Response {
    throw http::Refusal(Status::conflict, "a \"b\"\n\xff");
  });
  routes.get("/busy", [](http::Request&) -> http::Response { throw Rejected("full"); });
  routes.get("/secret", [](http::Request&) -> http::Response { throw std::runtime_error("key"); });
  routes.get("/odd", [](http::Request&) -> http::Response { throw http::Refusal(Status{99}, ""); });
  EXPECT_EQ(ask(routes, "GET", "/refused").body, "{\"error\":\"a \\\"b\\\"\\n\uFFFD\"}\n");
  EXPECT_EQ(ask(routes, "GET", "/busy").headers.find("Retry-After"), "1");
  EXPECT_FALSE(contains(ask(routes, "GET", "/secret").body, "key"));
  EXPECT_EQ(log.entries(), Strings{"GET /secret: key"});
  EXPECT_EQ(ask(routes, "GET", "/odd").status, Status::internalServerError);
  EXPECT_EQ(log.entries().size(), 2U);
}

TEST(HttpRouter, Gives503WhenAPoolOrAnExecutorOrATimeLimitIsExhausted) {
  const auto statusAfter = [](const std::function<void()>& work) {
    http::Router routes;
    routes.get("/", [&](http::Request&) {
      work();
      return http::Response();
    });
    return ask(routes, "GET", "/").status;
  };
  ErrorLog log;
  simulated([&] {
    const auto slow = [] { this_thread::sleepFor(2s); };
    ResourcePool<int> pool({.size = 1}, [] { return 0; });
    const auto lease = pool.acquire();
    auto executor = newVirtualThreadPool({.timeQuota = 1s});
    auto silent = UnixStream::pair();
    std::array<char, 1> byte{};
    constexpr Status unavailable = Status::serviceUnavailable;
    EXPECT_EQ(statusAfter([&] { static_cast<void>(pool.acquire(1s)); }), unavailable);
    EXPECT_EQ(statusAfter([&] { executor.submit(slow).get(); }), unavailable);
    EXPECT_EQ(statusAfter([&] { withTimeout(1s, slow); }), unavailable);
    EXPECT_EQ(statusAfter([&] { silent.first.readExact(byte, 1s); }), unavailable);
    EXPECT_EQ(log.entries(), Strings{});
    EXPECT_EQ(statusAfter([] { throw TaskCancelled(CancelReason::requested); }),
              Status::internalServerError);
  });
}

TEST(HttpRouter, GivesAHandlerAMinuteUnlessItsRouteSaysOtherwise) {
  simulated([] {
    auto slow = [](http::Request&) {
      this_thread::sleepFor(61s);
      return http::Response();
    };
    http::Router routes;
    routes.get("/usual", slow).get("/patient", slow, {.handlerTimeout = 62s});
    EXPECT_EQ(ask(routes, "GET", "/usual").status, Status::serviceUnavailable);
    EXPECT_EQ(ask(routes, "GET", "/patient").status, Status::ok);
  });
}

TEST(HttpRouter, HasProbes) {
  bool ready = false;
  http::Router routes;
  routes.addProbes({.isReady = [&] { return ready; }, .metrics = [] { return "own 1\n"; }});
  EXPECT_EQ(ask(routes, "GET", "/healthz").status, Status::ok);
  EXPECT_EQ(ask(routes, "GET", "/readyz").status, Status::serviceUnavailable);
  ready = true;
  EXPECT_EQ(ask(routes, "GET", "/readyz").status, Status::ok);
  const std::string metrics = ask(routes, "GET", "/metrics").body;
  EXPECT_TRUE(contains(metrics, "\nweft_pressure "));
  EXPECT_TRUE(contains(metrics, "\nweft_http_connections 0\n"));
  EXPECT_TRUE(metrics.ends_with("\nown 1\n"));
}

TEST(HttpRouter, EndsTheLastLineOfTheProgramsMetrics) {
  http::Router routes;
  routes.addProbes({.metrics = [] { return "own 1"; }});
  EXPECT_TRUE(ask(routes, "GET", "/metrics").body.ends_with("\nown 1\n"));
}

TEST(HttpRequest, DecodesItsQuery) {
  const http::Request request("GET", "/p?a=1+2%26&a=3&flag&b%20c=x=y&bad=%");
  EXPECT_EQ(request.query("a"), "1 2&");
  EXPECT_EQ(request.query("flag"), "");
  EXPECT_EQ(request.query("b c"), "x=y");
  EXPECT_EQ(request.query("p"), std::nullopt);
  EXPECT_THROW(static_cast<void>(request.query("bad")), http::Refusal);
  EXPECT_THROW(static_cast<void>(request.param("p")), std::invalid_argument);
}

TEST(HttpHeaders, LetNoTextEndAFieldOrBeginAnother) {
  http::Headers headers{{"A", "x, Close"}, {"a", "é\tz"}};
  for (const std::string& bad : Strings{"1\r\nB: 2", "1\n", "\r", std::string(1, '\0')}) {
    EXPECT_THROW(headers.add("A", bad), std::invalid_argument);
    EXPECT_THROW(headers.set("A", bad), std::invalid_argument);
    EXPECT_THROW(headers.add(bad, "1"), std::invalid_argument);
    EXPECT_THROW(http::Headers({{"A", bad}}), std::invalid_argument);
  }
  EXPECT_THROW(headers.add("A: B", "1"), std::invalid_argument);
  EXPECT_EQ(headers.count("A"), 2U);
  EXPECT_TRUE(headers.lists("a", "close"));
  headers.set("A", headers.find("a").value_or(""));
  EXPECT_EQ(headers.count("A"), 1U);
  headers.remove("a");
  EXPECT_EQ(headers.find("A"), std::nullopt);
}

}  // namespace
}  // namespace weft::test
