#include "wait_graph.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <unordered_map>

namespace weft::detail {
namespace {

// An address, or an odd number that stands for a thread as the holder of mutexes.
using WaitKey = std::uintptr_t;

WaitKey asHolder(std::uint64_t id) noexcept { return id == 0 ? 0 : 2 * id + 1; }

// What the thread or threads on which it depends are known by, or zero.
WaitKey dependency(const ThreadSample& thread) noexcept {
  if (thread.activity != Activity::waiting && !thread.note) return 0;
  return thread.reason == WaitReason::join ? thread.info.object : asHolder(thread.info.blocker);
}

// The threads were read one after another, and may never have waited all at once. If two more
// rounds find that none has run, they did so throughout the first of those.
bool isReal(std::span<ThreadSample* const> cycle) {
  const auto noneHasRun = [cycle] {
    const std::vector<NotedWait> notes = WaitNote::all();
    const ReclaimGuard reclaimGuard;
    return std::ranges::all_of(cycle, [&](const ThreadSample* before) {
      if (const std::optional<NotedWait>& note = before->note)
        return std::ranges::count(notes, *note) != 0 &&
               holderOf(note->reason, note->awaited) == before->holder;
      const std::optional<ThreadSample> now = sampleThread(*before->stack, reclaimGuard, nullptr);
      return now && now->info.id == before->info.id && now->suspendSeq == before->suspendSeq &&
             now->activity == Activity::waiting && now->holder == before->holder;
    });
  };
  const bool first = noneHasRun();
  return first && noneHasRun();
}

class WaitGraph {
 public:
  explicit WaitGraph(std::deque<ThreadSample>& threads) {
    for (const ThreadSample& thread : threads) {
      if (const WaitKey key = dependency(thread)) nodes_[key];
    }
    for (ThreadSample& thread : threads) {
      for (const WaitKey key :
           {asHolder(thread.info.id), std::bit_cast<WaitKey>(thread.joinAddress),
            std::bit_cast<WaitKey>(thread.scopeAddress)}) {
        if (const auto node = nodes_.find(key); node != nodes_.end())
          node->second.threads.push_back(&thread);
      }
    }
  }

  /// Zero if there is none, or if there are several.
  std::uint64_t blockerOf(const ThreadSample& thread) {
    const Node* node = nodeOf(thread);
    return node && node->threads.size() == 1 ? node->threads.front()->info.id : 0;
  }

  // Depth first, without recursion: a chain of joins may be a million long.
  std::vector<std::vector<std::uint64_t>> cycles() {
    std::vector<std::vector<std::uint64_t>> found;
    for (auto& [key, root] : nodes_) {
      for (enter(root); !path_.empty();) {
        Node& node = *path_.back();
        if (node.followed == node.threads.size()) {
          node.onPath = false;
          path_.pop_back();
          continue;
        }
        const ThreadSample& thread = *node.threads[node.followed++];
        Node* next = thread.endless ? nodeOf(thread) : nullptr;
        if (next && next->onPath) addCycle(*next, found);
        if (next) enter(*next);
      }
    }
    return found;
  }

 private:
  // Something that is waited for, and the threads that keep it from coming.
  struct Node {
    std::vector<ThreadSample*> threads;
    std::size_t followed = 0;
    bool onPath = false;
  };

  Node* nodeOf(const ThreadSample& thread) {
    const WaitKey key = dependency(thread);
    return key ? &nodes_.at(key) : nullptr;
  }

  void enter(Node& node) {
    if (node.followed != 0) return;
    node.onPath = true;
    path_.push_back(&node);
  }

  void addCycle(const Node& start, std::vector<std::vector<std::uint64_t>>& found) const {
    std::vector<ThreadSample*> cycle;
    for (auto node = path_.rbegin(); node == path_.rbegin() || node[-1] != &start; ++node) {
      cycle.push_back((*node)->threads[(*node)->followed - 1]);
    }
    if (!isReal(cycle)) return;
    std::vector<std::uint64_t>& ids = found.emplace_back();
    for (auto thread = cycle.rbegin(); thread != cycle.rend(); ++thread)
      ids.push_back((*thread)->info.id);
    std::rotate(ids.begin(), std::min_element(ids.begin(), ids.end()), ids.end());
  }

  std::unordered_map<WaitKey, Node> nodes_;
  std::vector<Node*> path_;
};

}  // namespace

// Each thread has one blocker at most, so counts can flow from those that block nobody.
std::unordered_map<std::uint64_t, std::size_t> countVictims(
    const std::deque<ThreadSample>& threads) {
  struct Blocker {
    std::size_t victims = 0;
    std::size_t uncounted = 0;  // Of those that wait for it directly.
    std::uint64_t next = 0;
  };
  std::unordered_map<std::uint64_t, Blocker> blockers;
  for (const ThreadSample& thread : threads) {
    if (thread.info.blocker != 0) ++blockers[thread.info.blocker].uncounted;
  }
  std::vector<std::uint64_t> ofLeaves;
  for (const ThreadSample& thread : threads) {
    if (const auto own = blockers.find(thread.info.id); own != blockers.end()) {
      own->second.next = thread.info.blocker;
    } else if (thread.info.blocker != 0) {
      ofLeaves.push_back(thread.info.blocker);
    }
  }
  for (std::uint64_t id : ofLeaves) {
    for (std::size_t victims = 1; id != 0;) {
      Blocker& blocker = blockers.at(id);
      blocker.victims += victims;
      id = --blocker.uncounted == 0 ? blocker.next : 0;
      victims = blocker.victims + 1;
    }
  }
  std::unordered_map<std::uint64_t, std::size_t> counts;
  for (const auto& [id, blocker] : blockers)
    counts[id] = blocker.uncounted == 0 ? blocker.victims : SIZE_MAX;
  return counts;
}

std::vector<std::vector<std::uint64_t>> findDeadlocks(std::deque<ThreadSample>& threads) {
  WaitGraph graph(threads);
  for (ThreadSample& thread : threads) {
    if (thread.reason == WaitReason::join) thread.info.blocker = graph.blockerOf(thread);
  }
  auto cycles = graph.cycles();
  std::sort(cycles.begin(), cycles.end());
  return cycles;
}

}  // namespace weft::detail
