#include "hogs.hpp"

namespace weft::test {

// None lets go of its carrier until all have one, so each is on its own.
std::vector<VirtualThread> startOnEachCarrier(const std::string& name,
                                              const std::function<void(std::size_t)>& body) {
  std::vector<VirtualThread> threads(runtimeStats().carriers);
  const auto absent = std::make_shared<std::atomic<std::size_t>>(threads.size());
  const auto allArrived = std::make_shared<std::atomic<bool>>(false);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = startVirtual(name, [=] {
      const Pinned pinned;
      {
        const NoParking notPreempted;
        if (--*absent == 0) *allArrived = true;
        spinUntil(*allArrived);
      }
      body(i);
    });
  }
  return threads;
}

Hogs::Hogs() : hogs_(runtimeStats().carriers) {
  threads_ = startOnEachCarrier("hog", [this](std::size_t i) {
    hogs_[i].carrier = osThreadId();
    hogs_[i].start.acquire();
    const NoParking notPreempted;
    holding_ = true;
    spinUntil(letGo_);
  });
  for (const VirtualThread& thread : threads_) awaitParked(thread);
}

Hogs::~Hogs() {
  letGo();
  for (const VirtualThread& thread : threads_) thread.cancel();
  for (const VirtualThread& thread : threads_) thread.join();
}

void Hogs::takeMyCarrier() {
  taken_ = osThreadId();
  for (Hog& hog : hogs_) {
    if (hog.carrier == taken_) hog.start.release();
  }
}

}  // namespace weft::test
