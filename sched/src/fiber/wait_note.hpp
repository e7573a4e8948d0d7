#pragma once

// What a thread waits for, where its `Parker` does not tell a dump: the thread is an ordinary one,
// or it waits inside libc. Notes stand in one table without a lock, so neither a fork nor a signal
// handler can find it half changed. A note that finds no room is left out.

#include <pthread.h>

#include <vector>

#include "sched/src/base/for_hooks.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/base/wait_reason.hpp"

namespace weft::detail {

/// The id under which dumps and Weft's locks know an ordinary thread. No fiber has it.
constexpr std::uint64_t idOfOsThread(pid_t thread) noexcept {
  return 1'000'000'000'000'000 + thread;
}

struct NotedWait {
  bool operator==(const NotedWait&) const = default;

  pid_t thread;  ///< As glibc's locks record it, for a virtual thread too.
  RealTime since;
  WaitReason reason;
  const void* awaited;
  bool endless;
  bool heldByWaiter;  ///< The lock was the thread's own before it began to wait.
};

enum class Endless : bool { no, yes };
struct NoteSlot;

/// The note stands while this lives.
class WaitNote {
 public:
  /// `awaited` is as for `Parker::arm`. `owner` is the thread that has the lock now, if that is
  /// known.
  WEFT_FOR_HOOKS WaitNote(WaitReason reason, const void* awaited, Endless endless,
                          pid_t owner = 0) noexcept;
  WEFT_FOR_HOOKS ~WaitNote();
  WaitNote(const WaitNote&) = delete;
  WaitNote& operator=(const WaitNote&) = delete;

  /// The oldest note of each thread that has any, in the order of the threads.
  [[nodiscard]] static std::vector<NotedWait> all();

 private:
  NoteSlot* slot_ = nullptr;
};

}  // namespace weft::detail
