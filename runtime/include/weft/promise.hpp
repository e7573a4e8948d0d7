#pragma once

#include <exception>
#include <weft/future.hpp>

namespace weft {

namespace detail {

/// `Promise<T>` without its type.
class WEFT_API PromiseCore {
 public:
  explicit PromiseCore(const Recipe& result);
  PromiseCore(PromiseCore&&) noexcept = default;
  PromiseCore& operator=(PromiseCore other) noexcept {
    std::swap(state_, other.state_);
    std::swap(reader_, other.reader_);
    return *this;
  }
  ~PromiseCore();

  ResultRef takeReader();
  bool setValue(void (*store)(Payload& result, void* value), void* value);
  bool setException(std::exception_ptr error);
  [[nodiscard]] bool settled() const { return state_.ready(); }

 private:
  CompletionRef state_;
  ResultRef reader_;
};

}  // namespace detail

/// Gives a future its result by hand, from any thread; for example from a C callback. The first of
/// `setValue`, `setException` and the future's `cancel` decides, and later ones return false. If it
/// is destroyed before that, the future fails with `std::future_errc::broken_promise`.
template <class T>
class Promise {
 public:
  Promise() : core_(detail::resultRecipe<T>()) {}

  /// Once only; a second call throws `std::logic_error`.
  [[nodiscard]] Future<T> future() { return Future<T>(core_.takeReader()); }

  /// If making the value throws, that is the future's failure.
  template <std::convertible_to<T> Value = T>
  bool setValue(Value&& value) {
    return keep([&]() -> T { return std::forward<Value>(value); });
  }

  bool setValue() requires std::is_void_v<T> {
    return keep([] {});
  }

  /// Throws `std::invalid_argument` for a null pointer.
  bool setException(std::exception_ptr error) { return core_.setException(std::move(error)); }

  /// Whether the future is ready. Before this promise has been kept, that means it was cancelled.
  [[nodiscard]] bool settled() const { return core_.settled(); }

 private:
  template <class Make>
  bool keep(Make make) {
    return core_.setValue(
        [](detail::Payload& result, void* erased) {
          static_cast<detail::Result<T>&>(result).store(*static_cast<Make*>(erased));
        },
        &make);
  }

  detail::PromiseCore core_;
};

}  // namespace weft
