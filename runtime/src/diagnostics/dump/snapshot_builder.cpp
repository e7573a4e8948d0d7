// Finds every thread. One that has started owns a stack, and one that has not is in a run queue.
// The queues come first, so that a thread which starts meanwhile is not missed.

#include "snapshot_builder.hpp"

#include <algorithm>
#include <future>
#include <map>
#include <tuple>

#include "carrier_sample.hpp"
#include "lock_holders.hpp"
#include "runtime/src/diagnostics/symbols/unwinder.hpp"
#include "sched/src/blocking/blocking_pool.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "wait_graph.hpp"

namespace weft::detail {
namespace {

class SnapshotBuilder {
 public:
  SnapshotBuilder(Stacks wanted, Frames frames) : wanted_(wanted), frames_(frames) {}

  ThreadSnapshot take(const CoreShared* first) && {
    if (first) lookAtRunning(*first);
    for (std::size_t i = 0; i < scheduler_.coresMade(); ++i) {
      if (!first || first->index() == i) lookIn(scheduler_.core(i).queue());
    }
    lookIn(scheduler_.shares());
    for (std::size_t i = 0, count = pool_.slabCount(); i < count; ++i) lookAt(pool_.slab(i).stacks);
    for (auto& [id, seen] : unstarted_) add(std::move(seen), {});

    for (auto& [seen, sample] : sampled_)
      add(std::move(seen), unwind(sample.image), std::move(sample.systemCall));

    findLockHolders(threads_);
    snapshot_.deadlocks = findDeadlocks(threads_);
    victims_ = countVictims(threads_);
    lookAtOrdinaryThreads();
    formGroups();
    return std::move(snapshot_);
  }

 private:
  using Rank = std::tuple<bool, bool, std::size_t, bool, std::size_t>;

  // Where a thread is. There is one for each of `threads_`.
  struct Place {
    Unwinder::Calls calls = nullptr;
    std::string systemCall;
    bool shown = true;
  };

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
    threads_.push_back(std::move(seen));
    places_.push_back({calls, std::move(systemCall)});
  }

  // Most that wait, such as `main` in a join, have nothing to do with any trouble.
  void lookAtOrdinaryThreads() {
    while (places_.size() < threads_.size()) {
      const ThreadSample& thread = threads_[places_.size()];
      Place& place = places_.emplace_back();
      place.shown = victims_.contains(thread.info.id) ||
                    (thread.holder != Holder() && thread.reason != WaitReason::osThread);
      if (!place.shown || wanted_ != Stacks::all) continue;
      const CarrierSample sample = sampleOrdinaryThread(thread.info.osThread);
      place.calls = unwind(sample.image);
      if (!thread.note) place.systemCall = sample.systemCall;
    }
  }

  // Stacks that differ only in the scheduler's frames are one group.
  void formGroups() {
    using Kind = std::tuple<bool, Activity, const char*, std::string_view>;
    std::map<std::pair<Kind, std::vector<std::uintptr_t>>, StackGroup> groups;
    std::map<std::pair<Kind, Unwinder::Calls>, StackGroup*> known;
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      ThreadSample& thread = threads_[i];
      const auto& [calls, systemCall, shown] = places_[i];
      if (!shown) continue;
      const char* waitsFor =
          thread.activity == Activity::waiting || thread.note ? toString(thread.reason) : "";
      const Kind kind{thread.info.osThread != 0, thread.activity, waitsFor, systemCall};
      StackGroup*& group = known[{kind, calls}];
      if (!group) {
        const auto addresses = calls ? code_->placesToShow(*calls) : std::vector<std::uintptr_t>();
        group = &groups
                     .try_emplace({kind, addresses},
                                  StackGroup{thread.activity, waitsFor, systemCall, {}, {}})
                     .first->second;
        if (calls && group->threads.empty()) group->stack = code_->describe(addresses, frames_);
      }
      group->threads.push_back(std::move(thread.info));
    }

    std::multimap<Rank, StackGroup*, std::greater<>> ranked;
    for (auto& [key, group] : groups) ranked.emplace(rankOf(group), &group);
    for (const auto& [rank, group] : ranked) {
      const bool ordinary = group->threads.front().osThread != 0;
      (ordinary ? snapshot_.ordinaryThreads : snapshot_.groups).push_back(std::move(*group));
    }
  }

  // Culprits come before their victims.
  [[nodiscard]] Rank rankOf(const StackGroup& group) const {
    std::size_t maxVictims = 0;
    for (const ThreadInfo& thread : group.threads) {
      if (const auto found = victims_.find(thread.id); found != victims_.end())
        maxVictims = std::max(maxVictims, found->second);
    }
    return {group.activity == Activity::running,
            std::ranges::any_of(group.threads, &ThreadInfo::pastQuota), maxVictims,
            std::ranges::any_of(group.threads, &ThreadInfo::preempted), group.threads.size()};
  }

  Stacks wanted_;
  Frames frames_;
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
  std::deque<Place> places_;
  std::unordered_map<std::uint64_t, std::size_t> victims_;
  ThreadSnapshot snapshot_;
};

}  // namespace

ThreadSnapshot takeSnapshot(Stacks stacks, Frames frames, const CoreShared* first) {
  return SnapshotBuilder(stacks, frames).take(first);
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
