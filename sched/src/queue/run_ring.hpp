#pragma once

// A bounded first-in, first-out ring with one producer, its owner, and any number of consumers.
//
// A consumer copies items out and then claims them by moving `head_` with a compare-and-swap. If
// the owner has meanwhile reused those slots, `head_` has moved and the copies are thrown away.
// The counters have 64 bits, so a consumer that is descheduled never meets the same value again.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "sched/src/base/race_window.hpp"

namespace weft::detail {

template <class T, std::size_t Capacity>
class RunRing {
 public:
  /// The size is exact for the owner, except for concurrent steals, and a hint for other threads.
  [[nodiscard]] std::size_t size() const noexcept {
    const std::uint64_t head = head_.load();  // First, so that it cannot pass the tail.
    return tail_.load() - head;
  }

  /// Only the owner may call it. Returns false if the ring is full.
  bool push(T* item) noexcept {
    const std::uint64_t tail = tail_.load(std::memory_order_relaxed);  // The owner wrote it.
    if (tail - head_.load() == Capacity) return false;
    slots_[tail % Capacity].store(item, std::memory_order_release);  // For `forEach`.
    tail_.store(tail + 1, std::memory_order_release);  // Publishes the slot and the item.
    return true;
  }

  /// Only the owner may call it. Returns null if the ring is empty.
  T* pop() noexcept {
    std::uint64_t head = head_.load();
    while (head != tail_.load(std::memory_order_relaxed)) {
      if (head_.compare_exchange_weak(head, head + 1)) {
        return slots_[head % Capacity].load(std::memory_order_relaxed);  // Only the owner writes.
      }
    }
    return nullptr;
  }

  /// A cheaper `pop`. The caller must know that no other thread takes from the ring.
  T* popWithoutThieves() noexcept {
    const std::uint64_t head = head_.load(std::memory_order_relaxed);
    if (head == tail_.load(std::memory_order_relaxed)) return nullptr;
    head_.store(head + 1, std::memory_order_release);  // `size` must see the tail that it passes.
    return slots_[head % Capacity].load(std::memory_order_relaxed);
  }

  /// Any thread may call it. Takes the older half, or as much of it as `out` holds.
  std::span<T*> stealHalf(std::span<T*> out) noexcept {
    for (;;) {
      std::uint64_t head = head_.load();
      const std::size_t count = std::min<std::size_t>((tail_.load() - head + 1) / 2, out.size());
      if (count == 0) return {};
      for (std::size_t i = 0; i < count; ++i) {
        out[i] = slots_[(head + i) % Capacity].load(std::memory_order_relaxed);  // After `tail_`.
      }
      raceWindow();
      if (head_.compare_exchange_strong(head, head + count)) return out.first(count);
    }
  }

  /// Any thread may call it. Each item that it visits was in the ring at some time during the call.
  template <class Visit>
  void forEach(Visit visit) const noexcept {
    const std::uint64_t head = head_.load();
    const std::uint64_t end = std::min(tail_.load(), head + Capacity);
    for (std::uint64_t i = head; i < end; ++i) visit(slots_[i % Capacity].load());
  }

 private:
  std::atomic<std::uint64_t> head_{0};  // Written by every consumer.
  std::atomic<std::uint64_t> tail_{0};  // Written by the owner.
  std::array<std::atomic<T*>, Capacity> slots_{};
};

}  // namespace weft::detail
