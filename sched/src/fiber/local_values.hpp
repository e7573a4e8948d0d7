#pragma once

#include "inheritance.hpp"

namespace weft::detail {

struct LocalKey;

/// One thread's values of all `Local` objects, newest first.
class LocalValues {
 public:
  /// The calling fiber's, or else the calling thread's.
  static LocalValues& current() noexcept;
  /// Destroys the values of the calling OS thread. Call it at that thread's end.
  static void clearOsThread() noexcept;

  [[nodiscard]] void* find(const LocalKey& key) const noexcept;
  void* add(LocalKey& key, void* (*make)(), void (*destroy)(void*));

  [[nodiscard]] bool empty() const noexcept { return !newest_ && inheritance_.empty(); }
  [[nodiscard]] Inheritance& inheritance() noexcept { return inheritance_; }

  /// Destroys the values whose `Local` is gone.
  void prune() noexcept;

  /// Destroys all values, also those that their destructors make.
  void clear() noexcept {
    while (!empty()) {
      while (newest_) erase(newest_);
      inheritance_.clear();
    }
  }

 private:
  struct Entry;

  static void erase(Entry*& link) noexcept;

  Entry* newest_ = nullptr;
  Inheritance inheritance_;
};

}  // namespace weft::detail
