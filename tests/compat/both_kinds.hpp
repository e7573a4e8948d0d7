#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <set>

#include "support/harness.hpp"

namespace weft::test {

enum class ThreadKind { os, weft };

inline void PrintTo(ThreadKind kind, std::ostream* out) {
  *out << (kind == ThreadKind::os ? "StdThread" : "VirtualThread");
}

/// Each test runs once on either kind of thread. What it expects on `std::thread` is the standard.
class OnBothKinds : public testing::TestWithParam<ThreadKind> {
 protected:
  static constexpr int threadCount = 48;

  /// Starts `count` threads of the test's kind and joins them.
  static void onThreads(int count, const std::function<void(int)>& body) {
    if (GetParam() == ThreadKind::weft) return inParallel(count, body);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  }
};

#define RUN_ON_BOTH_KINDS(Suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(ThreadKind::os, ThreadKind::weft), \
                           testing::PrintToStringParamName())

/// A reusable barrier made of standard parts. It proves that all threads are at one place at once.
class Meeting {
 public:
  explicit Meeting(int parties) : parties_(parties) {}

  void attend() {
    std::unique_lock held(mutex_);
    const int complete = (arrivals_ / parties_ + 1) * parties_;
    if (++arrivals_ == complete) completed_.notify_all();
    completed_.wait(held, [&] { return arrivals_ >= complete; });
  }

 private:
  const int parties_;
  int arrivals_ = 0;
  std::mutex mutex_;
  std::condition_variable completed_;
};

/// Blocks where threads cannot meet, such as under a lock. No right result depends on its length.
inline void blockBriefly() { std::this_thread::sleep_for(200us); }

/// Loses counts unless its callers exclude each other.
class SlowCounter {
 public:
  void increment() {
    const int before = value_;
    blockBriefly();
    value_ = before + 1;
  }
  [[nodiscard]] int value() const { return value_; }

 private:
  int value_ = 0;
};

template <class T>
std::ptrdiff_t countDistinct(const std::vector<T>& values) {
  return std::ssize(std::set<T>(values.begin(), values.end()));
}

class ScratchFolder {
 public:
  ScratchFolder() {
    if (!mkdtemp(path_.data())) throw std::system_error(errno, std::generic_category(), path_);
  }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "weft-compat-XXXXXX";
};

}  // namespace weft::test
