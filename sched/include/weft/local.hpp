#pragma once

#include <atomic>
#include <weft/detail/export.hpp>

namespace weft {

namespace detail {

struct LocalKey;

/// `Local<T>` without its type.
class WEFT_API LocalSlot {
 public:
  constexpr LocalSlot() noexcept = default;
  ~LocalSlot();
  LocalSlot(const LocalSlot&) = delete;
  LocalSlot& operator=(const LocalSlot&) = delete;

  void* get(void* (*make)(), void (*destroy)(void*));

 private:
  std::atomic<LocalKey*> key_{nullptr};  // Set once, by the first `get`.
};

}  // namespace detail

/// What `thread_local` is to an OS thread: one value-initialised `T` for each thread, virtual or
/// ordinary, made on first use. A thread destroys its values when it ends, newest first, and their
/// destructors may wait.
template <class T>
class Local {
 public:
  T& operator*() const { return *operator->(); }

  T* operator->() const {
    return static_cast<T*>(slot_.get([]() -> void* { return new T(); },
                                     [](void* value) { delete static_cast<T*>(value); }));
  }

 private:
  mutable detail::LocalSlot slot_;
};

}  // namespace weft
