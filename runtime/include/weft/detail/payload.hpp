#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>
#include <weft/detail/export.hpp>

namespace weft::detail {

/// The typed part of a task: its callable, and then its result. Only `Call` has a callable.
class WEFT_API Payload {
 public:
  virtual ~Payload() = default;
  virtual void run() {}
  virtual void dropCallable() noexcept {}
};

/// Holds a `T`, which may be a reference.
template <class T>
class Result : public Payload {
 public:
  /// The value is built in place.
  template <class Make>
  void store(Make&& make) {
    value_.emplace(std::in_place, std::forward<Make>(make));
  }

  T take() { return std::forward<T>(value_->value); }
  [[nodiscard]] const T& peek() const noexcept { return value_->value; }

 private:
  struct Box {
    template <class Make>
    Box(std::in_place_t, Make&& make) : value(std::invoke(std::forward<Make>(make))) {}
    T value;
  };

  std::optional<Box> value_;
};

template <>
class Result<void> : public Payload {
 public:
  template <class Make>
  void store(Make&& make) {
    static_cast<void>(std::invoke(std::forward<Make>(make)));
  }

  void take() noexcept {}
  void peek() const noexcept {}
};

template <class Fn, class T>
class Call final : public Result<T> {
 public:
  template <class Source>
  Call(std::in_place_t, Source&& fn) : fn_(std::in_place, std::forward<Source>(fn)) {}

  void run() override { this->store(*fn_); }
  void dropCallable() noexcept override { fn_.reset(); }

 private:
  std::optional<Fn> fn_;
};

/// What a task's callable must be. It is copied or moved into the task.
template <class Fn>
concept Callable = std::is_invocable_v < std::decay_t<Fn>
& > ;

template <class Fn>
using ResultOf = std::remove_cv_t<std::invoke_result_t<std::decay_t<Fn>&>>;

/// Lets compiled code build a payload in the same allocation as its task.
struct Recipe {
  std::size_t size;
  std::size_t alignment;
  Payload* (*build)(void* where, void* source);
  void* source;
};

/// For a result with no callable.
template <class T>
Recipe resultRecipe() noexcept {
  return {sizeof(Result<T>), alignof(Result<T>),
          [](void* where, void* /*source*/) -> Payload* { return ::new (where) Result<T>; },
          nullptr};
}

/// Refers to `fn`, and moves from it when the payload is built. `T` may be void, to drop the
/// result.
template <class T, class Fn>
Recipe recipeFor(Fn&& fn) noexcept {
  using Built = Call<std::decay_t<Fn>, T>;
  using Source = std::remove_reference_t<Fn>;
  void* source = nullptr;
  if constexpr (std::is_function_v<Source>) {
    source = reinterpret_cast<void*>(&fn);
  } else {
    source = const_cast<std::remove_cv_t<Source>*>(std::addressof(fn));
  }
  return {sizeof(Built), alignof(Built),
          [](void* where, void* from) -> Payload* {
            return ::new (where)
                Built(std::in_place, std::forward<Fn>(*reinterpret_cast<Source*>(from)));
          },
          source};
}

}  // namespace weft::detail
