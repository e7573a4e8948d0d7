#pragma once

#include "inheritance.hpp"

namespace weft::detail {

struct LocalKey;

/// A fiber's values of pthread keys, which the hooks library keeps.
class KeyValues {
 public:
  /// Runs the keys' destructors, and frees this.
  virtual void destroy() noexcept = 0;

 protected:
  ~KeyValues() = default;
};

/// One thread's values of all `Local` objects, newest first.
class LocalValues {
 public:
  /// The calling fiber's, or else the calling thread's.
  static LocalValues& current() noexcept;

  [[nodiscard]] void* find(const LocalKey& key) const noexcept;
  void* add(LocalKey& key, void* (*make)(), void (*destroy)(void*));

  [[nodiscard]] Inheritance& inheritance() noexcept { return inheritance_; }
  [[nodiscard]] KeyValues*& keys() noexcept { return keys_; }

  /// Destroys the values whose `Local` is gone.
  void prune() noexcept;

  /// Destroys all values, also those that their destructors make.
  void clear() noexcept {
    while (newest_ || !inheritance_.empty() || keys_) {
      while (newest_) erase(newest_);
      inheritance_.clear();
      if (!keys_) continue;
      keys_->destroy();
      keys_ = nullptr;
    }
  }

 private:
  struct Entry;

  static void erase(Entry*& link) noexcept;

  Entry* newest_ = nullptr;
  Inheritance inheritance_;
  KeyValues* keys_ = nullptr;
};

}  // namespace weft::detail
