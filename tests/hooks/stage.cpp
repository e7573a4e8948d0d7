#include "stage.hpp"

#include <fstream>

namespace weft::test {

bool sleepsInKernel(int osThread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(osThread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

void Stage::setErrno(int value) { errno = value; }

int Stage::getErrno() { return errno; }

std::jthread Stage::onceWaiting(std::function<void()> action) const {
  // TSan's pthread_create sleeps until the new thread has started.
  auto created = std::make_shared<std::atomic<bool>>(false);
  std::jthread other([this, created, action = std::move(action)] {
    spinUntil(*created);
    thread_ ? awaitParked(*thread_) : awaitState([this] { return sleepsInKernel(osThread_); });
    action();
  });
  *created = true;
  return other;
}

void conforms(const std::function<void(Stage&)>& scenario) {
  Stage ordinary;
  ordinary.osThread_ = osThreadId();
  scenario(ordinary);
  ASSERT_FALSE(ordinary.log_.empty());

  Stage parking;
  Latch known(1);
  parking.thread_ = startVirtual("scenario", [&] {
    known.wait();
    scenario(parking);
  });
  known.countDown();
  parking.thread_->join();
  ASSERT_EQ(parking.log_.size(), ordinary.log_.size());
  for (std::size_t i = 0; i < ordinary.log_.size(); ++i)
    EXPECT_EQ(parking.log_[i], ordinary.log_[i]);
}

}  // namespace weft::test
