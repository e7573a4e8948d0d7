#pragma once

#include <utility>

#include "fiber.hpp"

namespace weft::detail {

/// Runnable fibers, first in, first out, linked through themselves.
class FiberList {
 public:
  FiberList() noexcept = default;
  explicit FiberList(Fiber& only) noexcept { pushBack(only); }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] const Fiber* front() const noexcept { return empty() ? nullptr : head_; }

  void pushBack(Fiber& fiber) noexcept {
    (empty() ? head_ : tail_->nextReady_) = &fiber;
    tail_ = &fiber;
    ++size_;
  }

  void append(const FiberList& other) noexcept {
    if (other.empty()) return;
    (empty() ? head_ : tail_->nextReady_) = other.head_;
    tail_ = other.tail_;
    size_ += other.size_;
  }

  Fiber* popFront() noexcept {
    if (empty()) return nullptr;
    --size_;
    return std::exchange(head_, head_->nextReady_);
  }

 private:
  Fiber* head_ = nullptr;
  Fiber* tail_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace weft::detail
