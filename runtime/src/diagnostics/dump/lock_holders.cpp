#include "lock_holders.hpp"

#include <unordered_map>

#include "sched/src/glibc/handles.hpp"
#include "sched/src/process/proc.hpp"

namespace weft::detail {
namespace {

class HolderFinder {
 public:
  explicit HolderFinder(std::deque<ThreadSample>& threads) : threads_(threads) {}

  void run() {
    const std::vector<NotedWait> notes = WaitNote::all();
    // Few threads are asked for, and there may be a million.
    for (const NotedWait& note : notes) {
      byThreadId_[note.thread];
      byThreadId_[holderOf(note.reason, note.awaited).threadId];
    }
    for (const ThreadSample& thread : threads_) byThreadId_[thread.holder.threadId];
    for (ThreadSample& thread : threads_) {
      if (const auto asked = byThreadId_.find(thread.threadId); asked != byThreadId_.end())
        asked->second = &thread;
    }
    for (const NotedWait& note : notes) {
      if (ThreadSample* thread = find(note.thread)) applyNote(note, *thread);
    }
    // Not by iterators: this adds to the threads.
    for (std::size_t i = 0; i < threads_.size(); ++i) nameBlocker(threads_[i]);
  }

 private:
  ThreadSample* find(pid_t id) {
    if (id <= 0) return nullptr;
    ThreadSample*& known = byThreadId_[id];
    if (known || id >= glibc::firstVirtualThreadId) return known;
    known = &threads_.emplace_back();
    known->threadId = id;
    known->activity = Activity::running;
    known->info.id = idOfOsThread(id);
    known->info.osThread = id;
    known->info.name = proc::statusOf(id).value_or(proc::ThreadStatus()).name();
    return known;
  }

  void nameBlocker(ThreadSample& thread) {
    thread.info.blocker = thread.holder.id;
    if (thread.holder.id > idOfOsThread(0))
      find(static_cast<pid_t>(thread.holder.id - idOfOsThread(0)));
    if (const ThreadSample* holder = find(thread.holder.threadId))
      thread.info.blocker = holder->info.id;
    // A note stands for a moment longer than its wait.
    if (thread.note && !thread.note->heldByWaiter && thread.info.blocker == thread.info.id)
      thread.info.blocker = 0;
  }

  std::deque<ThreadSample>& threads_;
  std::unordered_map<pid_t, ThreadSample*> byThreadId_;
};

}  // namespace

void findLockHolders(std::deque<ThreadSample>& threads) { HolderFinder(threads).run(); }

}  // namespace weft::detail
