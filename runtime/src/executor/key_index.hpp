#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "metered_task.hpp"

namespace weft::detail {

/// An executor's tasks by key: a hash table chained through the tasks. No operation allocates, so
/// all of them may run under the executor's lock.
class KeyIndex {
 public:
  using Buckets = std::vector<MeteredTask*>;

  /// Whether the caller must `rehash` before it inserts a further key.
  [[nodiscard]] bool full() const noexcept { return size_ == buckets_.size(); }
  [[nodiscard]] std::size_t nextBucketCount() const noexcept {
    return std::max<std::size_t>(8, 2 * buckets_.size());
  }

  /// Takes `nextBucketCount` null buckets, and leaves the old ones in their stead for the caller to
  /// free. Does nothing if the index has grown that far in the meantime.
  void rehash(Buckets& buckets) noexcept {
    if (buckets.size() <= buckets_.size()) return;
    buckets_.swap(buckets);
    for (MeteredTask* next : buckets) {
      while (next) link(*std::exchange(next, next->nextInBucket_));
    }
  }

  /// If a burst has left the index large and empty, returns its buckets for the caller to free.
  [[nodiscard]] Buckets takeSurplus() noexcept {
    constexpr std::size_t maxBucketsKept = 1024;
    return size_ == 0 && buckets_.size() > maxBucketsKept ? std::exchange(buckets_, {}) : Buckets();
  }

  /// Returns null if no task has the key.
  [[nodiscard]] MeteredTask* find(std::string_view key) noexcept {
    MeteredTask* task = size_ == 0 ? nullptr : bucketOf(key);
    while (task && task->key() != key) task = task->nextInBucket_;
    return task;
  }

  void insert(MeteredTask& task) noexcept {
    WEFT_ASSERT(!full());
    link(task);
    ++size_;
  }

  /// Does nothing if the task is not in the index.
  void remove(MeteredTask& task) noexcept {
    if (size_ == 0 || task.key().empty()) return;
    MeteredTask** slot = &bucketOf(task.key());
    while (*slot && *slot != &task) slot = &(*slot)->nextInBucket_;
    if (!*slot) return;
    *slot = task.nextInBucket_;
    --size_;
  }

 private:
  MeteredTask*& bucketOf(std::string_view key) noexcept {
    return buckets_[std::hash<std::string_view>()(key) & (buckets_.size() - 1)];
  }

  void link(MeteredTask& task) noexcept {
    task.nextInBucket_ = std::exchange(bucketOf(task.key()), &task);
  }

  Buckets buckets_;  // None, or a power of two.
  std::size_t size_ = 0;
};

}  // namespace weft::detail
