#pragma once

#include <deque>

#include "support/descriptors.hpp"
#include "support/harness.hpp"

namespace weft::test {

/// Whether that thread of this process is asleep in the kernel.
bool sleepsInKernel(int osThread);

/// Where a scenario runs, and what it has seen.
class Stage {
 public:
  /// Notes a call's result, and the errno that it leaves.
  template <class Call>
  auto note(const char* text, Call call) {
    setErrno(EDOM);
    auto result = call();
    const int error = getErrno();
    log_.push_back(text + (" = " + testing::PrintToString(result)) + ", " + strerrorname_np(error));
    return result;
  }

  /// Has an ordinary thread call `action` as soon as the scenario waits. On a virtual thread that
  /// means parks, so a call that holds its carrier hangs the test. Hold the result until then.
  [[nodiscard]] std::jthread onceWaiting(std::function<void()> action) const;

 private:
  friend void conforms(const std::function<void(Stage&)>& scenario);

  static void setErrno(int value);
  static int getErrno();

  int osThread_ = 0;
  std::optional<VirtualThread> thread_;
  Strings log_;
};

/// Runs the scenario on an ordinary thread and on a virtual one, which must note the same.
void conforms(const std::function<void(Stage&)>& scenario);

}  // namespace weft::test

#define NOTE(...) stage.note(#__VA_ARGS__, [&] { return __VA_ARGS__; })

/// Notes the call, during whose wait another thread does `action`.
#define NOTE_WAITING(action, ...)                          \
  [&] {                                                    \
    const auto other = stage.onceWaiting([&] { action; }); \
    return NOTE(__VA_ARGS__);                              \
  }()
