#include <rocksdb/perf_context.h>
#include <rocksdb/perf_level.h>
#include <rocksdb/utilities/transaction_db.h>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

testing::AssertionResult isOk(const rocksdb::Status& status) {
  if (status.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << status.ToString();
}

class RocksDb : public OnBothKinds {
 protected:
  void SetUp() override {
    rocksdb::Options options;
    options.create_if_missing = true;
    options.allow_fallocate = false;
    rocksdb::TransactionDBOptions locking;
    locking.transaction_lock_timeout = locking.default_lock_timeout = -1;
    rocksdb::TransactionDB* opened = nullptr;
    ASSERT_TRUE(isOk(rocksdb::TransactionDB::Open(options, locking, folder_.path(), &opened)));
    database_.reset(opened);
  }

  rocksdb::TransactionDB& database() { return *database_; }

  void store(const std::string& key, const std::string& value) {
    EXPECT_TRUE(isOk(database_->Put({}, key, value)));
  }

  std::string load(const std::string& key) {
    std::string value;
    EXPECT_TRUE(isOk(database_->Get({}, key, &value))) << key;
    return value;
  }

 private:
  ScratchFolder folder_;
  std::unique_ptr<rocksdb::TransactionDB> database_;
};
RUN_ON_BOTH_KINDS(RocksDb);

// A key's destructor frees the thread's cached view of the database, to which a thread_local
// points.
TEST_P(RocksDb, OneThreadReadsAfterAnotherHasEnded) {
  store("key", "value");
  for (int i = 0; i < threadCount; ++i) onThreads(1, [&](int) { EXPECT_EQ(load("key"), "value"); });
}

TEST_P(RocksDb, ThreadsReadEachOthersWritesAcrossFlushes) {
  constexpr int roundCount = 4;
  const auto key = [](int index, int round) {
    return std::to_string(index) + "/" + std::to_string(round);
  };
  Meeting written(threadCount);
  onThreads(threadCount, [&](int index) {
    for (int round = 0; round < roundCount; ++round) {
      store(key(index, round), "value of " + key(index, round));
      written.attend();
      if (index == round) {
        EXPECT_TRUE(isOk(database().Flush({})));
      }
      for (int other = 0; other < threadCount; ++other) {
        EXPECT_EQ(load(key(other, round)), "value of " + key(other, round));
      }
    }
    const std::unique_ptr<rocksdb::Iterator> entry(database().NewIterator({}));
    int entries = 0;
    for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
      if (++entries == index + 1) written.attend();
    }
    EXPECT_EQ(entries, threadCount * roundCount);
  });
}

TEST_P(RocksDb, TransactionsThatBlockUnderARowLockLoseNoUpdate) {
  constexpr int rowCount = 3;
  for (int row = 0; row < rowCount; ++row) store(std::to_string(row), "0");
  onThreads(threadCount, [&](int index) {
    for (int round = 0; round < rowCount; ++round) {
      const std::string row = std::to_string((index + round) % rowCount);
      const std::unique_ptr<rocksdb::Transaction> transaction(database().BeginTransaction({}));
      std::string value;
      ASSERT_TRUE(isOk(transaction->GetForUpdate({}, row, &value)));
      blockBriefly();
      EXPECT_TRUE(isOk(transaction->Put(row, std::to_string(std::stoi(value) + 1))));
      EXPECT_TRUE(isOk(index % 4 == 0 ? transaction->Rollback() : transaction->Commit()));
    }
  });
  for (int row = 0; row < rowCount; ++row) {
    EXPECT_EQ(load(std::to_string(row)), std::to_string(threadCount - threadCount / 4));
  }
}

TEST_P(RocksDb, PerfCountersCountTheirOwnThread) {
  store("key", "v");
  Meeting together(threadCount);
  onThreads(threadCount, [&](int index) {
    rocksdb::SetPerfLevel(rocksdb::PerfLevel::kEnableCount);
    rocksdb::get_perf_context()->Reset();
    together.attend();
    for (int i = 0; i < index; ++i) load("key");
    together.attend();
    EXPECT_EQ(rocksdb::get_perf_context()->get_read_bytes, static_cast<std::uint64_t>(index));
  });
}

}  // namespace
}  // namespace weft::test
