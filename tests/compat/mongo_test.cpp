// The MongoDB C driver against a real server, which with_mongod.py starts.

#include <mongoc/mongoc.h>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* object, void (*release)(T*)) {
  return {object, release};
}

auto document(const std::string& json) {
  bson_error_t error;
  bson_t* parsed = bson_new_from_json(reinterpret_cast<const uint8_t*>(json.c_str()), -1, &error);
  if (!parsed) throw std::runtime_error(error.message);
  return own(parsed, bson_destroy);
}

int numberAt(const bson_t* fields, const char* path) {
  bson_iter_t top;
  bson_iter_t found;
  if (!bson_iter_init(&top, fields) || !bson_iter_find_descendant(&top, path, &found)) return -1;
  return static_cast<int>(bson_iter_as_int64(&found));
}

class Mongo : public OnBothKinds {
 protected:
  static void SetUpTestSuite() { mongoc_init(); }

  void SetUp() override {
    const char* url = std::getenv("MONGODB_URL");
    ASSERT_NE(url, nullptr) << "MONGODB_URL is not set; run with_mongod.py";
    pool_.reset(mongoc_client_pool_new(own(mongoc_uri_new(url), mongoc_uri_destroy).get()));
    mongoc_client_pool_set_error_api(pool_.get(), MONGOC_ERROR_API_VERSION_2);
  }

  [[nodiscard]] mongoc_client_pool_t* pool() const { return pool_.get(); }
  void limitPoolTo(int clients) { mongoc_client_pool_max_size(pool_.get(), clients); }

  // Holds one of the pool's clients while `use` works on a collection that only this test has.
  void withCollection(const std::function<void(mongoc_collection_t*)>& use) {
    mongoc_client_t* client = mongoc_client_pool_pop(pool_.get());
    const OnDestruction giveBack([&] { mongoc_client_pool_push(pool_.get(), client); });
    use(own(mongoc_client_get_collection(client, "weft", name_.c_str()), mongoc_collection_destroy)
            .get());
  }

 private:
  // Not from the process's id, which comes round again when the suite is repeated on one server.
  std::string name_ = std::to_string(std::chrono::system_clock::now().time_since_epoch().count());
  std::unique_ptr<mongoc_client_pool_t, void (*)(mongoc_client_pool_t*)> pool_{
      nullptr, mongoc_client_pool_destroy};
};
RUN_ON_BOTH_KINDS(Mongo);

TEST_P(Mongo, CursorsThatAreOpenAtOnceReturnTheirOwnDocuments) {
  limitPoolTo(threadCount);
  Meeting midway(threadCount);
  onThreads(threadCount, [&](int index) {
    withCollection([&](mongoc_collection_t* collection) {
      const std::string owner = R"({"owner": )" + std::to_string(index);
      const Ints written = {index, index + 100, index + 200, index + 300};
      bson_error_t error;
      for (const int id : written) {
        const auto entry = document(owner + R"(, "_id": )" + std::to_string(id) + "}");
        EXPECT_TRUE(mongoc_collection_insert_one(collection, entry.get(), nullptr, nullptr, &error))
            << error.message;
      }
      const auto options = document(R"({"batchSize": 2, "sort": {"_id": 1}})");
      const auto cursor = own(mongoc_collection_find_with_opts(
                                  collection, document(owner + "}").get(), options.get(), nullptr),
                              mongoc_cursor_destroy);
      Ints found;
      const auto readNext = [&] {
        const bson_t* entry = nullptr;
        if (!mongoc_cursor_next(cursor.get(), &entry)) return false;
        found.push_back(numberAt(entry, "_id"));
        return true;
      };
      readNext();
      midway.attend();
      while (readNext()) {
      }
      EXPECT_FALSE(mongoc_cursor_error(cursor.get(), &error)) << error.message;
      EXPECT_EQ(found, written);
    });
  });
}

TEST_P(Mongo, ThreadsWaitForTheClientsOfASmallPool) {
  constexpr int poolSize = 4;
  limitPoolTo(poolSize);
  withCollection([](mongoc_collection_t* collection) {
    EXPECT_TRUE(mongoc_collection_insert_one(collection, document(R"({"_id": 0})").get(), nullptr,
                                             nullptr, nullptr));
  });
  std::atomic<int> holders = 0;
  Ints tickets(threadCount);
  Meeting poolIsEmpty(poolSize);
  onThreads(threadCount, [&](int index) {
    withCollection([&](mongoc_collection_t* collection) {
      EXPECT_LE(++holders, poolSize);
      poolIsEmpty.attend();
      bson_t reply;
      bson_error_t error;
      EXPECT_TRUE(mongoc_collection_find_and_modify(
          collection, document(R"({"_id": 0})").get(), nullptr,
          document(R"({"$inc": {"ticket": 1}})").get(), nullptr, /*_remove=*/false,
          /*upsert=*/false, /*_new=*/true, &reply, &error))
          << error.message;
      tickets[index] = numberAt(&reply, "value.ticket");
      bson_destroy(&reply);
      --holders;
    });
  });
  std::ranges::sort(tickets);
  for (int i = 0; i < threadCount; ++i) EXPECT_EQ(tickets[i], i + 1);
}

// Whether the driver still takes the server for alive after a query has run into a time limit.
bool serverOutlivesTimeout(mongoc_client_t* client) {
  const auto collection =
      own(mongoc_client_get_collection(client, "weft", "slow"), mongoc_collection_destroy);
  EXPECT_TRUE(mongoc_collection_insert_one(collection.get(), document("{}").get(), nullptr, nullptr,
                                           nullptr));
  const auto cursor =
      own(mongoc_collection_find_with_opts(collection.get(),
                                           document(R"({"$where": "sleep(5000) || true"})").get(),
                                           nullptr, nullptr),
          mongoc_cursor_destroy);
  const bson_t* entry = nullptr;
  EXPECT_FALSE(withTimeout(20ms, [&] { return mongoc_cursor_next(cursor.get(), &entry); }));
  const auto server =
      own(mongoc_client_get_server_description(client, 1), mongoc_server_description_destroy);
  return server && std::string_view(mongoc_server_description_type(server.get())) != "Unknown";
}

// The driver retries the query on a new connection. On a busy machine the handshake of that one may
// be what times out, which it holds against the server on any kind of thread.
TEST_P(Mongo, ATimeLimitDoesNotMarkTheServerAsDown) {
  if (GetParam() == ThreadKind::os) GTEST_SKIP() << "no limit reaches an ordinary thread's calls";
  onVirtual([&] {
    mongoc_client_t* client = mongoc_client_pool_pop(pool());
    bool alive = false;
    for (int tries = 0; tries < 20 && !alive; ++tries) alive = serverOutlivesTimeout(client);
    EXPECT_TRUE(alive);
    mongoc_client_pool_push(pool(), client);
  });
}

}  // namespace
}  // namespace weft::test
