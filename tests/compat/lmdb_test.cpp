#include <lmdb.h>

#include <cstring>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

class Lmdb : public OnBothKinds {
 protected:
  void SetUp() override {
    MDB_env* created = nullptr;
    require(mdb_env_create(&created));
    environment_.reset(created);
    require(mdb_env_open(created, folder_.path().c_str(), MDB_NOSYNC, 0600));
    MDB_txn* transaction = begin(0);
    require(mdb_dbi_open(transaction, nullptr, 0, &table_));
    storeCount(transaction, 0);
    require(mdb_txn_commit(transaction));
  }

  static void require(int result) {
    if (result != MDB_SUCCESS) throw std::runtime_error(mdb_strerror(result));
  }

  MDB_txn* begin(unsigned flags) {
    MDB_txn* transaction = nullptr;
    require(mdb_txn_begin(environment_.get(), nullptr, flags, &transaction));
    return transaction;
  }

  int loadCount(MDB_txn* transaction) {
    MDB_val value;
    require(mdb_get(transaction, table_, &key_, &value));
    int count = 0;
    std::memcpy(&count, value.mv_data, sizeof count);
    return count;
  }

  void storeCount(MDB_txn* transaction, int count) {
    MDB_val value{sizeof count, &count};
    require(mdb_put(transaction, table_, &key_, &value, 0));
  }

 private:
  ScratchFolder folder_;
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_{nullptr, mdb_env_close};
  MDB_dbi table_ = 0;
  char keyByte_ = 'k';
  MDB_val key_{1, &keyByte_};
};
RUN_ON_BOTH_KINDS(Lmdb);

// The writers' lock is a robust, process-shared mutex. Its waiters must leave its holder a carrier.
TEST_P(Lmdb, WriteTransactionsTakeAMutexAndSleep) {
  constexpr int roundCount = 3;
  std::mutex mutex;
  SlowCounter counter;
  const auto incrementUnderMutex = [&] {
    const std::lock_guard held(mutex);
    counter.increment();
  };
  Meeting ready(threadCount);
  onThreads(threadCount, [&](int) {
    ready.attend();
    for (int round = 0; round < roundCount; ++round) {
      MDB_txn* transaction = begin(0);
      const int before = loadCount(transaction);
      incrementUnderMutex();
      storeCount(transaction, before + 1);
      require(mdb_txn_commit(transaction));
      incrementUnderMutex();  // So that the next writer may find the mutex taken.
    }
  });
  MDB_txn* reading = begin(MDB_RDONLY);
  EXPECT_EQ(loadCount(reading), threadCount * roundCount);
  mdb_txn_abort(reading);
  EXPECT_EQ(counter.value(), 2 * threadCount * roundCount);
}

}  // namespace
}  // namespace weft::test
