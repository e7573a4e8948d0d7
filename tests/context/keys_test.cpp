#include <pthread.h>

#include <climits>

#include "support/harness.hpp"

namespace weft::test {
namespace {

class Key {
 public:
  explicit Key(void (*destructor)(void*) = nullptr) { pthread_key_create(&key_, destructor); }
  ~Key() { pthread_key_delete(key_); }
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  [[nodiscard]] void* get() const { return pthread_getspecific(key_); }
  void set(const void* value) const { EXPECT_EQ(pthread_setspecific(key_, value), 0); }

 private:
  pthread_key_t key_{};
};

TEST(Keys, HoldAValueForEachVirtualThread) {
  const Key key;
  key.set(&key);
  Barrier allSet(100);
  inParallel(100, [&](int index) {
    EXPECT_EQ(key.get(), nullptr);
    key.set(&index);
    allSet.arriveAndWait();
    EXPECT_EQ(key.get(), &index);
  });
  EXPECT_EQ(key.get(), &key);
}

TEST(Keys, DestructorsRunBeforeTheJoinAndMayWaitAndSetValuesAgain) {
  static Strings events;
  static const Key plain;
  static const Key again([](void* value) {
    this_thread::sleepFor(100us);
    events.push_back(this_thread::name() + (plain.get() ? " with" : " without"));
    again.set(value);
  });
  startVirtual("owner", [] {
    again.set(&events);
    plain.set(&events);
  }).join();
  EXPECT_EQ(events, Strings(PTHREAD_DESTRUCTOR_ITERATIONS, "owner without"));
}

TEST(Keys, ANewKeyHasNoValueOfADeletedOne) {
  onVirtual([] {
    std::optional<Key> key(std::in_place, [](void*) { ADD_FAILURE() << "its key was deleted"; });
    key->set(&key);
    key.emplace([](void*) { ADD_FAILURE() << "it has no value"; });
    EXPECT_EQ(key->get(), nullptr);
  });
}

}  // namespace
}  // namespace weft::test
