// A thread that starts when its stream is readable, its deadline has come or it is cancelled.
//
// Those three race for one claim. The thread is queued by whichever comes second: the winner of
// that claim, or its creator once that has registered it with the socket and the timer. Before it
// runs any user code it takes back both registrations, under the locks that their owners hold while
// they claim, so neither touches it afterwards.

#include <atomic>
#include <weft/when_readable.hpp>

#include "io/src/net/socket.hpp"
#include "sched/src/scheduler/core.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "task.hpp"

namespace weft::detail {
namespace {

class ReadableTask final : public Task, private ReadObserver {
 public:
  ReadableTask(std::string&& name, StackChoice stack) noexcept
      : Task(std::move(name), stack, HasReader::no) {}

  void startWhenReadable(Transport* transport, Deadline deadline) noexcept {
    if (transport && transport->socket().observeInput(*this)) {
      observed_ = &transport->socket();
      timed_ = !deadline.never();
      if (timed_) armTimer(deadline);
    } else if (claimStart()) {
      allowStart();
    }
    allowStart();
  }

  void requestCancel(CancelReason reason) noexcept override {
    cancel(reason);
    if (claimStart()) allowStart();
  }

 private:
  class StartTimer final : public detail::Timer {
   public:
    explicit StartTimer(ReadObserver& task) noexcept : task_(task) {}
    bool claimExpiry() noexcept override { return task_.claimStart(); }
    void expire() noexcept override { task_.allowStart(); }

   private:
    ReadObserver& task_;
  };

  bool claimStart() noexcept override { return !claimed_.exchange(true); }

  void allowStart() noexcept override {
    tsanReleaseIfUninstrumented(&claimed_);
    raceWindow();
    if (allowedOnce_.exchange(true)) Scheduler::start(*this, Placement::last);
  }

  void armTimer(Deadline deadline) noexcept {
    const CriticalSection onOneCarrier;
    const Core* here = Core::current();
    Scheduler::ifStarted()->delay().arm(timer_, deadline.when(), here ? here->ordinaryIndex() : 0);
  }

  void unregister() noexcept {
    tsanAcquireIfUninstrumented(&claimed_);
    if (timed_) Scheduler::ifStarted()->delay().disarm(timer_);
    if (observed_) observed_->forgetObserver();
  }

  void run() noexcept override {
    unregister();
    Task::run();
  }

  void failToStart(std::exception_ptr error) noexcept override {
    unregister();
    Task::failToStart(std::move(error));
  }

  StartTimer timer_{*this};
  Socket* observed_ = nullptr;
  bool timed_ = false;
  std::atomic<bool> claimed_{false};      // Set by the poller, the timer or a canceller.
  std::atomic<bool> allowedOnce_{false};  // Set by the creator and by the claim's winner.
};

}  // namespace

CompletionRef startThreadWhenReadable(ThreadOptions&& options, Transport* transport,
                                      Deadline deadline, const Recipe& recipe) {
  const StackChoice stack = stackFor(options);
  const bool mustWait = transport && !transport->holdsInput();
  auto& task = Completion::create<ReadableTask>(recipe, std::move(options.name), stack);
  task.startWhenReadable(mustWait ? transport : nullptr, deadline);
  return CompletionRef(&task);
}

}  // namespace weft::detail
