#pragma once

#include <array>
#include <span>
#include <utility>

#include "fiber.hpp"

namespace weft::detail {

/// Room for what a dump sees of some queues. It is bounded, since they are locked meanwhile.
class QueuedFibers {
 public:
  /// False if there is no room.
  bool add(Fiber* fiber) noexcept {
    cutShort_ = count_ == fibers_.size();
    if (!cutShort_) fibers_[count_++] = fiber;
    return !cutShort_;
  }

  [[nodiscard]] std::span<Fiber* const> all() const noexcept { return {fibers_.data(), count_}; }
  [[nodiscard]] bool cutShort() const noexcept { return cutShort_; }

 private:
  std::array<Fiber*, 4096> fibers_{};
  std::size_t count_ = 0;
  bool cutShort_ = false;
};

/// Runnable fibers, first in, first out, linked through themselves.
class FiberList {
 public:
  FiberList() noexcept = default;
  explicit FiberList(Fiber& only) noexcept { pushBack(only); }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] const Fiber* front() const noexcept { return empty() ? nullptr : head_; }

  void pushBack(Fiber& fiber) noexcept {
    if (builtWithTsan) fiber.acquireAsQueued();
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

  void showTo(QueuedFibers& seen) const noexcept {
    Fiber* fiber = head_;
    for (std::size_t i = 0; i < size_ && seen.add(fiber); ++i) fiber = fiber->nextReady_;
  }

  Fiber* popFront() noexcept {
    if (empty()) return nullptr;
    --size_;
    Fiber* first = std::exchange(head_, head_->nextReady_);
    if (builtWithTsan) first->releaseAsQueued();
    return first;
  }

 private:
  Fiber* head_ = nullptr;
  Fiber* tail_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace weft::detail
