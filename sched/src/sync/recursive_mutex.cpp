#include <weft/recursive_mutex.hpp>

#include "sched/src/fiber/parker.hpp"

namespace weft {

using detail::Parker;

// Relaxed: a thread can see its own address here only if it wrote it.
bool RecursiveMutex::heldByCaller() const noexcept {
  return holder_.load(std::memory_order_relaxed) == &Parker::current();
}

void RecursiveMutex::enter() noexcept {
  if (depth_++ == 0) holder_.store(&Parker::current(), std::memory_order_relaxed);
}

void RecursiveMutex::lock() noexcept {
  if (!heldByCaller()) mutex_.lock();
  enter();
}

bool RecursiveMutex::try_lock() noexcept {
  if (!heldByCaller() && !mutex_.try_lock()) return false;
  enter();
  return true;
}

void RecursiveMutex::unlock() noexcept {
  if (--depth_ != 0) return;
  holder_.store(nullptr, std::memory_order_relaxed);
  mutex_.unlock();
}

}  // namespace weft
