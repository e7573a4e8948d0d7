// Random sequences of calls on a real executor and on a simple model of one. After each call they
// must agree on every count, and at the end on each task's fate and time of start.

#include <deque>
#include <random>

#include "support/harness.hpp"

namespace weft::test {
namespace {

using Time = std::chrono::nanoseconds;  // Since the start of the sequence.

enum class State { delayed, queued, running, completed, failed, cancelled };

struct Job {
  Time due;
  Time length;
  bool throws;
  State state = State::delayed;
  std::optional<Time> started{};
};

struct Limits {
  bool scheduler;
  std::size_t maxRunning;
  std::size_t maxQueued;
};

class Model {
 public:
  explicit Model(const Limits& limits) : limits_(limits) {}

  bool add(Job job) {
    const bool full =
        count(State::running) == limits_.maxRunning && queue_.size() == limits_.maxQueued;
    if (shutDown_ || full) {
      ++rejected_;
      return false;
    }
    jobs.push_back(job);
    return true;
  }

  void cancel(Job& job) {
    if (job.state > State::running) return;
    job.state = State::cancelled;
    std::erase(queue_, &job);
  }

  void shutdown(bool cancelRunning) {
    shutDown_ = true;
    for (Job& job : jobs) {
      if (cancelRunning || (limits_.scheduler && job.state != State::running)) cancel(job);
    }
  }

  void advanceTo(Time end) {
    for (;;) {
      for (; !queue_.empty() && count(State::running) < limits_.maxRunning; queue_.pop_front()) {
        queue_.front()->state = State::running;
        queue_.front()->started = now;
      }
      const auto next = std::min_element(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) {
        return nextEvent(a) < nextEvent(b);
      });
      if (next == jobs.end() || nextEvent(*next) > end) break;
      now = nextEvent(*next);
      if (next->state == State::delayed) queue_.push_back(&*next);
      next->state = next->state == State::delayed ? State::queued
                    : next->throws                ? State::failed
                                                  : State::completed;
    }
    now = end;
  }

  [[nodiscard]] ExecutorStats stats() const {
    return {count(State::delayed),
            count(State::queued),
            count(State::running),
            count(State::completed),
            count(State::failed),
            count(State::cancelled),
            rejected_};
  }

  [[nodiscard]] bool terminated() const {
    return shutDown_ && count(State::delayed) + count(State::queued) + count(State::running) == 0;
  }

  std::deque<Job> jobs;
  Time now{0};

 private:
  static Time nextEvent(const Job& job) {
    if (job.state == State::running) return *job.started + job.length;
    return job.state == State::delayed ? job.due : Time::max();
  }

  [[nodiscard]] std::size_t count(State state) const {
    return std::count_if(jobs.begin(), jobs.end(),
                         [&](const Job& job) { return job.state == state; });
  }

  Limits limits_;
  std::deque<Job*> queue_;
  bool shutDown_ = false;
  std::uint64_t rejected_ = 0;
};

class Sequence {
 public:
  explicit Sequence(unsigned seed) : random_(seed) {}

  void run() {
    for (int step = 0; step < 80 && !testing::Test::HasFailure(); ++step) {
      takeStep();
      TestClock::settle();
      model_.advanceTo(Clock::now() - start_);
      EXPECT_EQ(service().stats(), model_.stats()) << "step " << step;
      EXPECT_EQ(service().awaitTermination(0s), model_.terminated()) << "step " << step;
    }
    service().stop(0s);
    model_.shutdown(true);
    for (std::size_t i = 0; i < futures_.size(); ++i) {
      EXPECT_EQ(fateOf(futures_[i]), model_.jobs[i].state) << "task " << i;
      EXPECT_EQ(starts_[i], model_.jobs[i].started) << "task " << i;
    }
  }

 private:
  ExecutorService& service() {
    return limits_.scheduler ? static_cast<ExecutorService&>(scheduler_) : pool_;
  }

  void takeStep() {
    const auto choice = random_() % 100;
    if (choice < 50) {
      add();
    } else if (choice < 80) {
      TestClock::advance(random_() % 5 * 1s);
    } else if (choice < 98 && !futures_.empty()) {
      const std::size_t index =
          futures_.size() - 1 - random_() % std::min<std::size_t>(futures_.size(), 8);
      futures_[index].cancel();
      model_.cancel(model_.jobs[index]);
    } else if (futures_.size() > 15) {
      choice == 99 ? service().shutdownNow() : service().shutdown();
      model_.shutdown(choice == 99);
    }
  }

  void add() {
    const Time delay = (limits_.scheduler ? random_() % 6 : 0) * 1s;
    const Job job{model_.now + delay, (1 + random_() % 6) * 1s, random_() % 5 == 0};
    auto body = [this, job, index = futures_.size()] {
      starts_[index] = Clock::now() - start_;
      this_thread::sleepFor(job.length);
      if (job.throws) throw std::out_of_range("planned");
    };
    const bool rejected = reasonOf<Rejected>([&] {
                            futures_.push_back(limits_.scheduler ? scheduler_.schedule(body, delay)
                                                                 : pool_.submit(body));
                          }).has_value();
    EXPECT_EQ(!rejected, model_.add(job));
  }

  static State fateOf(Future<void>& future) try {
    EXPECT_TRUE(future.ready());
    future.get();
    return State::completed;
  } catch (const TaskCancelled&) {
    return State::cancelled;
  } catch (const std::out_of_range&) {
    return State::failed;
  }

  Limits anyLimits() {
    const bool scheduler = random_() % 2 == 0;
    const std::size_t maxRunning = 1 + random_() % 4;
    return {scheduler, maxRunning, scheduler ? SIZE_MAX : random_() % 5};
  }

  std::mt19937 random_;
  Limits limits_ = anyLimits();
  Model model_{limits_};
  Clock::time_point start_ = Clock::now();
  std::array<std::optional<Time>, 80> starts_{};
  std::vector<Future<void>> futures_;
  Executor pool_ =
      newVirtualThreadPool({.maxRunning = limits_.maxRunning, .maxQueued = limits_.maxQueued});
  ScheduledExecutor scheduler_ =
      newScheduledThreadPool(static_cast<std::ptrdiff_t>(limits_.maxRunning));
};

TEST(ExecutorModel, RandomSequencesAgreeWithIt) {
  for (unsigned seed = 0; seed < rounds(500) && !HasFailure(); ++seed) {
    simulated([seed] { Sequence(seed).run(); });
    EXPECT_FALSE(HasFailure()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace weft::test
