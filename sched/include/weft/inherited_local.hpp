#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <weft/detail/export.hpp>

namespace weft {

namespace detail {

/// `InheritedLocal<T>` without its type.
class WEFT_API InheritedSlot {
 public:
  [[nodiscard]] const void* find() const noexcept;
  /// Throws `std::logic_error` if there is no value.
  [[nodiscard]] const void* require() const;
  void assign(std::shared_ptr<const void> value);

 private:
  std::atomic<std::uint64_t> id_{0};  // Set once, by the first `assign`.
};

}  // namespace detail

/// A value of the calling thread, such as a request's id, that goes along to the work it starts:
/// threads, tasks, continuations, periodic runs and `blocking` calls. They share the value that was
/// set when they were started or submitted. A later `set` on either side is not seen by the other.
template <class T>
class InheritedLocal {
 public:
  void set(T value) { slot_.assign(std::make_shared<const T>(std::move(value))); }
  void reset() { slot_.assign(nullptr); }

  /// Null if there is no value. It is valid until this thread's next `set` or `reset`.
  [[nodiscard]] const T* get() const noexcept { return static_cast<const T*>(slot_.find()); }

  /// These throw `std::logic_error` if there is no value.
  const T& operator*() const { return *operator->(); }
  const T* operator->() const { return static_cast<const T*>(slot_.require()); }

 private:
  detail::InheritedSlot slot_;
};

}  // namespace weft
