#pragma once

#include <stdexcept>
#include <weft/duration.hpp>
#include <weft/virtual_thread.hpp>

namespace weft {

/// All threads under the test clock are parked with no deadline. The message names each of them and
/// what it waits for.
class WEFT_API Deadlock : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Simulated time for tests. `Clock` stands still while any virtual thread can run or a `blocking`
/// call is out, and jumps to the next deadline when all are parked. The threads of a test share one
/// carrier and run in a fixed order, so it gives the same result each time.
class WEFT_API TestClock {
 public:
  /// Runs `body` on a virtual thread named `test`, and returns its result or rethrows its
  /// exception. On a deadlock it cancels the test's threads and throws `Deadlock`. For an ordinary
  /// thread, and one test at a time; otherwise it throws `std::logic_error`.
  template <detail::Callable Body>
  static detail::ResultOf<Body> run(Body&& body) {
    using T = detail::ResultOf<Body>;
    return Future<T>(simulate(detail::recipeFor<T>(std::forward<Body>(body)))).get();
  }

  // These are for a test's virtual threads, and throw `std::logic_error` elsewhere.

  /// Parks until every other thread has done all that it can at the present time.
  static void settle();

  /// Sleeps for `length` and then settles, so that all that was due by then has happened.
  static void advance(Duration length);

  /// Moves the clock on at once, as if the process had been stopped for that long.
  static void stall(Duration length);

  /// Sets `Clock::wallNow`, and leaves `Clock::now` alone. That is what a process sees when the
  /// system's clock is set or the machine has been suspended. Then it settles. Throws
  /// `std::invalid_argument` for a time before 1970.
  static void setWallTime(std::chrono::system_clock::time_point time);

 private:
  static detail::ResultRef simulate(const detail::Recipe& body);
};

}  // namespace weft
