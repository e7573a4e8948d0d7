// Unmodified client libraries against real servers, which with_servers.py starts.

#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {
namespace {

template <class T, class Result>
std::unique_ptr<T, Result (*)(T*)> own(T* object, Result (*release)(T*)) {
  return {object, release};
}

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  if (!value) throw std::runtime_error(std::string(name) + " is not set; run with_servers.py");
  return value;
}

// A look for a file that is not there may go to a pool, and a carrier that a busy machine holds up
// gets a spare. The limits keep both far below a thread for each client.
constexpr std::size_t maxHelperThreads = 8;

[[gnu::constructor]] void limitHelperThreads() {
  configure({.maxBlockingThreads = maxHelperThreads, .maxSpareCarriers = maxHelperThreads});
}

using SlowCall = std::function<void(const std::function<void()>&)>;

// Each client passes its slow call, which takes a second, to the function that it is given.
void expectToOverlap(int clients, const std::function<void(const SlowCall&)>& client) {
  ASSERT_EQ(runtimeStats().carriers, 1U);
  Barrier ready(clients);
  std::atomic<int> inside = 0;
  std::atomic<bool> overlapped = false;
  inParallel(clients, [&](int) {
    client([&](const auto& call) {
      ready.arriveAndWait();
      if (++inside > clients / 2) overlapped = true;
      call();
      --inside;
    });
  });
  EXPECT_TRUE(overlapped);
  // Those for files and for lookups. The pool for long waits has no limit, and must not be needed.
  EXPECT_LE(runtimeStats().blockingThreads, 2 * maxHelperThreads);
}

TEST(Libpq, QueriesOverlapOnOneCarrier) {
  expectToOverlap(100, [](const SlowCall& slowly) {
    const auto database = own(PQconnectdb(setting("POSTGRES_URL")), PQfinish);
    slowly([&] {
      const auto result = own(PQexec(database.get(), "SELECT pg_sleep(1)"), PQclear);
      EXPECT_EQ(PQresultStatus(result.get()), PGRES_TUPLES_OK) << PQerrorMessage(database.get());
    });
  });
}

TEST(Libpq, CancellingAThreadEndsItsQuery) {
  const auto observer = own(PQconnectdb(setting("POSTGRES_URL")), PQfinish);
  auto sleepers = [&](const std::string& what) {
    const std::string query =
        "SELECT " + what + " FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    return PQntuples(own(PQexec(observer.get(), query.c_str()), PQclear).get());
  };
  auto failure = async([] {
    const auto database = own(PQconnectdb(setting("POSTGRES_URL")), PQfinish);
    own(PQexec(database.get(), "SELECT pg_sleep(3600)"), PQclear);
    return std::string(PQerrorMessage(database.get()));
  });
  awaitState([&] { return sleepers("pid") == 1; });
  failure.cancel();
  EXPECT_TRUE(contains(failure.get(), "Operation canceled"));
  EXPECT_EQ(sleepers("pg_terminate_backend(pid)"), 1) << "the server was still asleep";
}

TEST(Hiredis, BlockingPopsOverlapOnOneCarrier) {
  expectToOverlap(sanitized ? 100 : 1000, [](const SlowCall& slowly) {
    const auto redis = own(redisConnect("127.0.0.1", std::stoi(setting("REDIS_PORT"))), redisFree);
    slowly([&] {
      const auto reply = own(redisCommand(redis.get(), "BLPOP nothing 1"), freeReplyObject);
      ASSERT_NE(reply, nullptr) << redis->errstr;
      EXPECT_EQ(static_cast<redisReply*>(reply.get())->type, REDIS_REPLY_NIL);
    });
  });
}

void expectTransfersToOverlap(const char* url) {
  // Otherwise the first client does it under a spin lock. If that one lost its carrier meanwhile,
  // each of the others would spin for a whole slice.
  curl_global_init(CURL_GLOBAL_DEFAULT);
  expectToOverlap(100, [url](const SlowCall& slowly) {
    const auto transfer = own(curl_easy_init(), curl_easy_cleanup);
    std::string body;
    curl_easy_setopt(transfer.get(), CURLOPT_URL, url);
    curl_easy_setopt(transfer.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(transfer.get(), CURLOPT_CAINFO, setting("CERTIFICATE"));
    curl_easy_setopt(transfer.get(), CURLOPT_WRITEDATA, &body);
    curl_easy_setopt(
        transfer.get(), CURLOPT_WRITEFUNCTION, +[](char* data, size_t, size_t size, void* text) {
          static_cast<std::string*>(text)->append(data, size);
          return size;
        });
    slowly([&] { EXPECT_EQ(curl_easy_perform(transfer.get()), CURLE_OK); });
    EXPECT_EQ(body, "slow");
  });
}

TEST(Libcurl, HttpTransfersOverlapOnOneCarrier) { expectTransfersToOverlap(setting("HTTP_URL")); }

TEST(Libcurl, HttpsTransfersOverlapOnOneCarrier) { expectTransfersToOverlap(setting("HTTPS_URL")); }

TEST(OpenSsl, OneThreadsFailureDoesNotShowInAnothersCall) {
  const auto context = own(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  Barrier failed(2);
  Barrier looked(2);
  inParallel(2, [&](int index) {
    const Ends ends = tcpEnds();
    const auto session = own(SSL_new(context.get()), SSL_free);
    SSL_set_fd(session.get(), ends.near);
    if (index == 0) {
      put(ends.far, "this is not TLS at all");
      EXPECT_EQ(SSL_get_error(session.get(), SSL_connect(session.get())), SSL_ERROR_SSL);
    }
    failed.arriveAndWait();
    if (index == 1) {
      EXPECT_EQ(ERR_peek_error(), 0U);
      setNonBlocking(ends.near);
      EXPECT_EQ(SSL_get_error(session.get(), SSL_connect(session.get())), SSL_ERROR_WANT_READ);
    }
    looked.arriveAndWait();
    EXPECT_EQ(ERR_peek_error() != 0, index == 0);
  });
}

}  // namespace
}  // namespace weft::test
