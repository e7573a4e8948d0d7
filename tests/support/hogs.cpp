#include "hogs.hpp"

namespace weft::test {

// None lets go of its carrier until all have one, so each is on its own.
Hogs::Hogs() : hogs_(runtimeStats().carriers) {
  for (Hog& hog : hogs_) {
    hog.thread = startVirtual("hog", [this, &hog] {
      const Pinned pinned;
      {
        const NoParking notPreempted;
        hog.carrier = osThreadId();
        if (++arrived_ == hogs_.size()) allArrived_ = true;
        spinUntil(allArrived_);
      }
      hog.start.acquire();
      const NoParking notPreempted;
      holding_ = true;
      spinUntil(letGo_);
    });
  }
  for (const Hog& hog : hogs_) awaitParked(hog.thread);
}

Hogs::~Hogs() {
  letGo();
  for (const Hog& hog : hogs_) hog.thread.cancel();
  for (const Hog& hog : hogs_) hog.thread.join();
}

void Hogs::takeMyCarrier() {
  taken_ = osThreadId();
  for (Hog& hog : hogs_) {
    if (hog.carrier == taken_) hog.start.release();
  }
}

}  // namespace weft::test
