// Finds every thread. One that has started owns a stack, and one that has not is in a run queue.
// The queues come first, so that a thread which starts meanwhile is not missed.

#include "snapshot_builder.hpp"

#include <future>
#include <tuple>

#include "carrier_sample.hpp"
#include "runtime/src/diagnostics/symbols/unwinder.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "wait_graph.hpp"

namespace weft::detail {
namespace {

class SnapshotBuilder {
 public:
  explicit SnapshotBuilder(Stacks wanted) : wanted_(wanted) {}

  ThreadSnapshot take(std::optional<std::size_t> first) && {
    if (first) lookAtRunning(scheduler_.core(*first));
    for (std::size_t i = 0; i < scheduler_.coresMade(); ++i) {
      if (first.value_or(i) == i) lookIn(scheduler_.core(i).queue());
    }
    lookIn(scheduler_.shares());
    for (std::size_t i = 0, count = pool_.slabCount(); i < count; ++i) lookAt(pool_.slab(i).stacks);
    for (auto& [id, seen] : unstarted_) add(std::move(seen), {});

    for (auto& [seen, sample] : sampled_)
      add(std::move(seen), unwind(sample.image), std::move(sample.systemCall));

    snapshot_.deadlocks = findDeadlocks(threads_);
    formGroups();
    return std::move(snapshot_);
  }

 private:
  using GroupKey = std::tuple<Activity, WaitReason, Unwinder::Calls, std::string>;

  template <class Queue>
  void lookIn(Queue& queue) {
    const auto queued = std::make_unique<QueuedFibers>();
    const ReclaimGuard reclaimGuard;
    queue.showTo(*queued);
    snapshot_.queuesCutShort = snapshot_.queuesCutShort || queued->cutShort();
    for (Fiber* fiber : queued->all()) {
      if (fiber->peekCore()) continue;
      ThreadSample seen = identify(*fiber, reclaimGuard);
      unstarted_.try_emplace(seen.info.id, std::move(seen));
    }
  }

  void lookAtRunning(const CoreShared& carrier) {
    const Stack* stack = nullptr;
    if (const ReclaimGuard reclaimGuard; const Fiber* fiber = carrier.peekRunning())
      stack = fiber->peekStack();
    if (stack) lookAt({stack, 1});
    seenEarly_ = stack;
  }

  // Only the copying is done during the reclaim guard.
  void lookAt(std::span<const Stack> stacks) {
    std::vector<ThreadSample> batch;
    {
      const ReclaimGuard reclaimGuard;
      for (const Stack& stack : stacks) {
        StackImage* image = wanted_ == Stacks::all ? &images_[batch.size()] : nullptr;
        auto seen = &stack == seenEarly_ ? std::nullopt : sampleThread(stack, reclaimGuard, image);
        if (seen) batch.push_back(std::move(*seen));
      }
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      ThreadSample& seen = batch[i];
      if (!unstarted_.empty()) unstarted_.erase(seen.info.id);
      if (seen.activity == Activity::running && wanted_ != Stacks::none && seen.info.carrier) {
        CarrierSample sample =
            sampleCarrier(scheduler_.core(*seen.info.carrier).carrier(), *seen.stack, seen.info.id);
        sampled_.emplace_back(std::move(seen), std::move(sample));
      } else {
        add(std::move(seen), unwind(images_[i]));
      }
    }
  }

  Unwinder::Calls unwind(const StackImage& image) {
    if (image.words.empty() || !snapshot_.whyNoStacks.empty()) return nullptr;
    try {
      if (!unwinder_) unwinder_.emplace(code_.emplace());
    } catch (const std::runtime_error& error) {
      snapshot_.whyNoStacks = error.what();
      return nullptr;
    }
    return unwinder_->unwind(image);
  }

  void add(ThreadSample seen, Unwinder::Calls calls, std::string systemCall = {}) {
    auto& group = groups_[{seen.activity, seen.reason, calls, std::move(systemCall)}];
    group.push_back(&threads_.emplace_back(std::move(seen)));
  }

  // Stacks that differ only in the scheduler's frames are one group.
  void formGroups() {
    std::map<std::tuple<Activity, WaitReason, std::vector<std::uintptr_t>, std::string>,
             std::size_t>
        indices;
    for (const auto& [key, members] : groups_) {
      const auto& [activity, reason, calls, systemCall] = key;
      const auto places = calls ? code_->placesToShow(*calls) : std::vector<std::uintptr_t>();
      const auto [index, isNew] =
          indices.try_emplace({activity, reason, places, systemCall}, snapshot_.groups.size());
      StackGroup& group = isNew ? snapshot_.groups.emplace_back() : snapshot_.groups[index->second];
      group.activity = activity;
      group.waitsFor = activity == Activity::waiting ? toString(reason) : "";
      group.systemCall = systemCall;
      if (calls && isNew) group.stack = code_->describe(places);
      group.threads.reserve(group.threads.size() + members.size());
      for (ThreadSample* member : members) group.threads.push_back(std::move(member->info));
    }
    auto rank = [](const StackGroup& group) {
      return std::pair(group.activity == Activity::running, group.threads.size());
    };
    std::sort(snapshot_.groups.begin(), snapshot_.groups.end(),
              [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
  }

  Stacks wanted_;
  Scheduler& scheduler_ = Scheduler::instance();
  StackPool::Visit pool_{scheduler_.stacks()};
  std::optional<LoadedCode> code_;
  std::optional<Unwinder> unwinder_;
  std::vector<StackImage> images_{StackSlab::maxStacks};
  const Stack* seenEarly_ = nullptr;
  std::unordered_map<std::uint64_t, ThreadSample> unstarted_;
  // Running threads. They are unwound last, so that the others are seen sooner.
  std::vector<std::pair<ThreadSample, CarrierSample>> sampled_;
  std::deque<ThreadSample> threads_;
  std::map<GroupKey, std::vector<ThreadSample*>> groups_;
  ThreadSnapshot snapshot_;
};

}  // namespace

ThreadSnapshot takeSnapshot(Stacks stacks, std::optional<std::size_t> first) {
  return SnapshotBuilder(stacks).take(first);
}

void runOnOrdinaryThread(const std::function<void()>& work) {
  if (!Fiber::current()) return work();
  std::packaged_task<void()> task(work);
  CallJob job([&] { task(); });
  const Uncancellable runsItsCourse;
  BlockingPools::instance().longWaits.run(job);
  task.get_future().get();
}

}  // namespace weft::detail
