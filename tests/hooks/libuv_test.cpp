// libuv aborts on an error from epoll_wait, which is how other loops learn that they must stop.

#include <uv.h>

#include "support/harness.hpp"

namespace weft::test {
namespace {

bool loopRunsItsTimer() {
  uv_loop_t loop;
  uv_loop_init(&loop);
  bool fired = false;
  uv_timer_t timer;
  uv_timer_init(&loop, &timer);
  timer.data = &fired;
  const auto onTime = [](uv_timer_t* own) {
    *static_cast<bool*>(own->data) = true;
    uv_close(reinterpret_cast<uv_handle_t*>(own), nullptr);
  };
  uv_timer_start(&timer, onTime, 20, 0);
  uv_run(&loop, UV_RUN_DEFAULT);
  return uv_loop_close(&loop) == 0 && fired;
}

TEST(Libuv, GoesOnAfterACancellation) {
  if (sanitized) GTEST_SKIP() << "a sanitizer stands between libuv and the hook";
  const auto thread = startVirtual([] {
    EXPECT_THROW(this_thread::sleepFor(1h), Cancelled);
    EXPECT_TRUE(loopRunsItsTimer());
  });
  thread.cancel();
  thread.join();
}

TEST(Libuv, GoesOnAfterATimeLimit) {
  if (sanitized) GTEST_SKIP() << "a sanitizer stands between libuv and the hook";
  onVirtual([] { EXPECT_TRUE(withTimeout(1ms, loopRunsItsTimer)); });
}

}  // namespace
}  // namespace weft::test
