#pragma once

#include <weft/latch.hpp>
#include <weft/virtual_thread.hpp>

namespace bench {

/// Calls `body` with each number below `count` on a virtual thread of its own, and waits for all.
void onThreads(int count, auto body) {
  weft::Latch done(count);
  for (int i = 0; i < count; ++i) weft::startVirtual([&, i] { body(i), done.countDown(); });
  done.wait();
}

}  // namespace bench
