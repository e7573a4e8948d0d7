// Unmodified client libraries against real servers, which with_servers.py starts.

#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "support/descriptors.hpp"
#include "support/harness.hpp"
#include "support/process_status.hpp"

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

using SlowCall = std::function<void(const std::function<void()>&)>;

// Each client passes its slow call, which takes a second, to the function that it is given.
void expectToOverlap(int clients, const std::function<void(const SlowCall&)>& client) {
  ASSERT_EQ(runtimeStats().carriers, 1U);
  const long threadsBefore = osThreadCount();
  const auto start = std::chrono::steady_clock::now();
  Barrier ready(clients);
  int inside = 0;
  int mostInside = 0;
  long mostThreads = 0;
  inParallel(clients, [&](int) {
    client([&](const auto& call) {
      ready.arriveAndWait();
      mostInside = std::max(mostInside, ++inside);
      call();
      --inside;
      mostThreads = std::max(mostThreads, osThreadCount());
    });
  });
  EXPECT_GT(mostInside, clients / 2);
  // A look for a file that is not there may go to a worker or to the pool.
  EXPECT_LT(mostThreads - threadsBefore, clients / 10);
  std::printf("%d clients, %d at once, %ld threads added, %ld ms\n", clients, mostInside,
              mostThreads - threadsBefore, (std::chrono::steady_clock::now() - start) / 1ms);
}

TEST(Libpq, QueriesOverlapOnOneCarrier) {
  expectToOverlap(200, [](const SlowCall& slowly) {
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
    own(PQexec(database.get(), "SELECT pg_sleep(60)"), PQclear);
    return std::string(PQerrorMessage(database.get()));
  });
  awaitState([&] { return sleepers("pid") == 1; });
  failure.cancel();
  EXPECT_TRUE(contains(failure.get(), "Operation canceled"));
  EXPECT_EQ(sleepers("pg_terminate_backend(pid)"), 1) << "the server was still asleep";
}

TEST(Hiredis, BlockingPopsOverlapOnOneCarrier) {
  expectToOverlap(crowd(1000), [](const SlowCall& slowly) {
    const auto redis = own(redisConnect("127.0.0.1", std::stoi(setting("REDIS_PORT"))), redisFree);
    slowly([&] {
      const auto reply = own(redisCommand(redis.get(), "BLPOP nothing 1"), freeReplyObject);
      ASSERT_NE(reply, nullptr) << redis->errstr;
      EXPECT_EQ(static_cast<redisReply*>(reply.get())->type, REDIS_REPLY_NIL);
    });
  });
}

void expectTransfersToOverlap(const char* url) {
  // The first call does this under a spin lock, and a sanitizer leaves spinners unpreempted.
  if (sanitized) curl_global_init(CURL_GLOBAL_DEFAULT);
  expectToOverlap(500, [url](const SlowCall& slowly) {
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
