#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

namespace everyday {

/// The usual queue on a mutex and two condition variables, with the names of `weft::Channel`.
template <class T>
class BoundedQueue {
 public:
  explicit BoundedQueue(std::size_t capacity) : capacity_(capacity) {}

  void send(T item) {
    std::unique_lock held(mutex_);
    notFull_.wait(held, [&] { return items_.size() < capacity_; });
    items_.push_back(std::move(item));
    held.unlock();
    notEmpty_.notify_one();
  }

  std::optional<T> receive() {
    std::unique_lock held(mutex_);
    notEmpty_.wait(held, [&] { return !items_.empty(); });
    std::optional<T> item(std::move(items_.front()));
    items_.pop_front();
    held.unlock();
    notFull_.notify_one();
    return item;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::condition_variable notFull_;
  std::condition_variable notEmpty_;
  std::deque<T> items_;
};

}  // namespace everyday
