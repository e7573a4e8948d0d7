#pragma once

namespace weft::detail {

struct LocalKey;

/// One thread's values of all `Local` objects, newest first.
class LocalValues {
 public:
  /// The calling fiber's, or else the calling thread's.
  static LocalValues& current() noexcept;

  [[nodiscard]] void* find(const LocalKey& key) const noexcept;
  void* add(LocalKey& key, void* (*make)(), void (*destroy)(void*));

  /// Destroys the values whose `Local` is gone.
  void prune() noexcept;

  /// Destroys all values, also those that their destructors make.
  void clear() noexcept {
    while (newest_) erase(newest_);
  }

 private:
  struct Entry;

  static void erase(Entry*& link) noexcept;

  Entry* newest_ = nullptr;
};

}  // namespace weft::detail
