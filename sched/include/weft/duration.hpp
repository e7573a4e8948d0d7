#pragma once

#include <chrono>
#include <cstdint>
#include <ratio>
#include <string_view>
#include <type_traits>
#include <utility>
#include <weft/detail/export.hpp>

namespace weft {

namespace detail {
/// Rounds up and clamps to [0, max]. Throws `std::invalid_argument` for NaN.
WEFT_API std::chrono::nanoseconds saturate(long double nanoseconds);
}  // namespace detail

/// Any `std::chrono::duration`, rounded up to nanoseconds. Zero or less becomes zero, and
/// 292 years or more means forever. NaN throws `std::invalid_argument`.
class Duration {
 public:
  constexpr Duration() noexcept = default;

  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> length) {
    using Scale = std::ratio_divide<Period, std::nano>;
    if constexpr (std::is_integral_v<Rep> && Scale::den == 1) {
      if (std::cmp_greater(+length.count(), forever.count() / Scale::num)) {
        length_ = forever;
      } else if (length.count() > 0) {
        length_ = std::chrono::nanoseconds(static_cast<std::int64_t>(length.count()) * Scale::num);
      }
    } else {
      length_ = detail::saturate(std::chrono::duration<long double, std::nano>(length).count());
    }
  }

  [[nodiscard]] constexpr std::chrono::nanoseconds nanoseconds() const noexcept { return length_; }

 private:
  static constexpr std::chrono::nanoseconds forever = std::chrono::nanoseconds::max();

  std::chrono::nanoseconds length_{0};
};

/// Reads `500ms`, `5s`, `1.5m` or `1h30m`, and a plain number as seconds. The units are `d`, `h`,
/// `m` or `min`, `s`, `ms` and `us`. Throws `std::invalid_argument` for anything else.
[[nodiscard]] WEFT_API Duration parseDuration(std::string_view text);

}  // namespace weft
