#include <weft/weft.hpp>
#include <iostream>
using namespace std::chrono_literals;

int main() {
  weft::startVirtual("MyWorker", [] { std::cout << weft::this_thread::name() << '\n'; }).join();

  auto pool = weft::newVirtualThreadPool();
  std::cout << pool.submit([] { weft::this_thread::sleepFor(10ms); return 42; }).get() << '\n';

  auto scheduler = weft::newScheduledThreadPool(1, "PingTask");
  scheduler.scheduleAtFixedRate([] { std::cout << "checking nodes\n"; }, 0s, 5s);
  weft::this_thread::sleepFor(11s);
}
