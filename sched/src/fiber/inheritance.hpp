#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace weft::detail {

/// A thread's values of all `InheritedLocal` objects. They are never changed in place, so handing
/// them to a child is one reference count.
class Inheritance {
 public:
  constexpr Inheritance() noexcept = default;
  Inheritance(const Inheritance& other) noexcept : values_(other.values_) {
    if (values_) retain(values_);
  }
  Inheritance& operator=(const Inheritance&) = delete;
  ~Inheritance() { clear(); }

  /// The calling thread's.
  static Inheritance& current() noexcept;

  [[nodiscard]] bool empty() const noexcept { return values_ == nullptr; }
  [[nodiscard]] const void* find(std::uint64_t id) const noexcept;
  /// A null value removes the entry.
  void assign(std::uint64_t id, std::shared_ptr<const void> value);
  void swap(Inheritance& other) noexcept { std::swap(values_, other.values_); }

  /// This may run the values' destructors.
  void clear() noexcept {
    while (values_) release(std::exchange(values_, nullptr));
  }

 private:
  struct Values;

  static void retain(Values* values) noexcept;
  static void release(Values* values) noexcept;

  Values* values_ = nullptr;
};

}  // namespace weft::detail
