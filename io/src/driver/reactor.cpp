#include "reactor.hpp"

#include <future>

#include "ring.hpp"
#include "sched/src/base/valgrind.hpp"

namespace weft::detail {
namespace {

using Rings = std::vector<std::unique_ptr<Ring>>;

// One for each carrier, and the last for the unblocker. Tearing a ring down interrupts each thread
// that has used it, so they are made on a thread of their own and never on the program's.
Rings makeRings(std::size_t carriers) {
  std::packaged_task<Rings()> make([carriers] {
    Rings rings;
    for (std::size_t i = 0; i < carriers; ++i) {
      rings.push_back(std::make_unique<Ring>(AcceptRing::ringEntries));
    }
    rings.push_back(
        std::make_unique<Ring>(2 * (static_cast<unsigned>(carriers) + 1) + FileQueue::ringEntries));
    rings.back()->limitWorkers(FileQueue::maxKernelWorkers);
    return rings;
  });
  auto rings = make.get_future();
  startOsThread("weft-setup", [&make] { make(); }).join();
  return rings.get();
}

}  // namespace

Reactor::Reactor(std::size_t carriers, IoChoice choice) {
  Rings rings(carriers + 1);
  if (choice == IoChoice::epoll) {
    whyEpoll_ = "WEFT_IO=epoll";
  } else if (choice != IoChoice::uring && valgrind::running()) {
    // It does not see what the kernel writes for a ring, and may stop all threads while one waits
    // there.
    whyEpoll_ = "the program runs under Valgrind";
  } else {
    try {
      rings = makeRings(carriers);
    } catch (const std::system_error& error) {
      if (choice == IoChoice::uring) {
        throw std::system_error(error.code(), "weft: WEFT_IO=uring, but io_uring is refused here");
      }
      whyEpoll_ = error.what();
    }
  }
  for (std::size_t i = 0; i < carriers; ++i) {
    pollers_.push_back(std::make_unique<Poller>(std::move(rings[i]), unblockerWakeup_,
                                                rings.back() ? &files_ : nullptr));
  }
  unblocker_ =
      std::make_unique<Unblocker>(pollers_, unblockerWakeup_, std::move(rings.back()), files_);
}

std::vector<CarrierIo*> Reactor::carrierIo() const {
  std::vector<CarrierIo*> all;
  all.reserve(pollers_.size());
  for (const auto& poller : pollers_) all.push_back(poller.get());
  return all;
}

void Reactor::addThreads(ThreadGroup& threads) {
  threads.add("weft-unblocker", [this] { unblocker_->run(); });
}

}  // namespace weft::detail
