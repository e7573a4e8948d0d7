#include <algorithm>
#include <vector>
#include <weft/test_clock.hpp>
#include <weft/this_thread.hpp>

#include "runtime.hpp"
#include "runtime/src/task/task.hpp"
#include "sched/src/base/clock_source.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr std::size_t maxThreadsNamed = 50;

Task& taskOf(const CompletionRef& thread) { return static_cast<Task&>(*thread); }

// They all belong to the calling thread's carrier, so none of them is running.
std::vector<CompletionRef> otherThreadsOfTheTest(Scheduler& scheduler) {
  std::vector<CompletionRef> threads;
  const StackPool::Visit pool(scheduler.stacks());
  for (std::size_t i = 0; i < pool.slabCount(); ++i) {
    for (const Stack& stack : pool.slab(i).stacks) {
      if (stack.epoch.load() == testClockDriver().epoch() && stack.owner != Fiber::current()) {
        threads.push_back(static_cast<Task*>(stack.owner.load())->share());
      }
    }
  }
  std::sort(threads.begin(), threads.end(),
            [](const auto& a, const auto& b) { return taskOf(a).id() < taskOf(b).id(); });
  return threads;
}

std::string describe(const std::vector<CompletionRef>& threads) {
  std::string text = "weft: deadlock: every thread is parked, and none has a deadline";
  for (const CompletionRef& thread :
       std::span(threads).first(std::min(threads.size(), maxThreadsNamed))) {
    const Task& task = taskOf(thread);
    text += "\n  \"" + (task.name().empty() ? "(unnamed)" : task.name()) + "\" waits for " +
            toString(task.waitReason());
  }
  if (Clock::now().time_since_epoch() > Clock::duration::max() / 2) {
    text += "\n  (or the clock has run out: all the tests of one process share its 292 years)";
  }
  if (threads.size() > maxThreadsNamed) {
    text += "\n  and " + std::to_string(threads.size() - maxThreadsNamed) + " more";
  }
  return text;
}

// An untimed wait of this thread's times out when there is a deadlock.
ResultRef supervise(Scheduler& scheduler, const Recipe& recipe) {
  testClockDriver().supervise(*Fiber::current());
  ResultRef body(startThread({.name = "test"}, recipe, HasReader::yes));
  if (body.completion().waitFor({})) return body;

  const std::vector<CompletionRef> stuck = otherThreadsOfTheTest(scheduler);
  const std::string report = describe(stuck);
  for (const CompletionRef& thread : stuck) thread.cancel();
  this_thread::sleepUntil({});  // Until all that can unwind have done so.
  throw Deadlock(report);
}

TestClockDriver& runningSimulation() {
  Scheduler* scheduler = Scheduler::ifStarted();
  if (!this_thread::isVirtual() || !scheduler->hasPolicy()) {
    throw std::logic_error("weft: this call is for a virtual thread inside TestClock::run");
  }
  return testClockDriver();
}

}  // namespace

ResultRef TestClock::simulate(const Recipe& body) {
  Scheduler& scheduler = Scheduler::instance();
  if (this_thread::isVirtual() || !testClockDriver().begin()) {
    throw std::logic_error("weft: TestClock::run is for an ordinary thread, one test at a time");
  }
  // The supervisor ends the simulation itself. The clock would race ahead while this thread woke.
  std::unique_ptr<TestClockDriver, void (*)(TestClockDriver*)> running(
      &testClockDriver(), [](TestClockDriver* simulation) { simulation->end(); });
  return async("test-clock",
               [&, running = std::move(running)] { return supervise(scheduler, body); })
      .get();
}

void TestClock::settle() { runningSimulation().settle(); }

void TestClock::advance(Duration length) {
  TestClockDriver& simulation = runningSimulation();
  this_thread::sleepFor(length);
  simulation.settle();
}

void TestClock::setWallTime(WallTime time) {
  TestClockDriver& simulation = runningSimulation();
  if (time < WallTime())
    throw std::invalid_argument("weft: the wall clock cannot be set to before 1970");
  clock_source::setWallTime(time);
  simulation.settle();
}

void TestClock::stall(Duration length) {
  runningSimulation();
  const Deadline end = length;
  if (end.never()) throw std::invalid_argument("weft: the test clock cannot stall for ever");
  clock_source::advanceTo(end.when());
}

}  // namespace weft
