#pragma once

// Where glibc keeps what a thread context needs. docs/design/thread-context.md gives the source of
// each assumption. No offset is compiled in: each comes from a symbol that glibc exports for
// debuggers, or lies next to one and is checked, or is found by `probeThread`.

#include <pthread.h>

#include <optional>
#include <vector>

#include "sched/src/base/critical_section.hpp"
#include "thread_pointer.hpp"

namespace weft::detail::glibc {

/// Throws `std::runtime_error`, naming the assumption, unless it holds.
void check(bool holds, const char* assumption);

/// glibc's `list_t`.
struct ListNode {
  ListNode* next;
  ListNode* previous;
};

/// An entry of a thread's DTV, its table of TLS blocks. Entry -1 holds the number of modules that
/// the table has room for, entry 0 a generation, and entry n the block of module n.
struct DtvEntry {
  static constexpr Word unallocated = ~Word{0};

  Word value;
  void* allocation;  ///< What to free, for a block that is not in static storage.
};

/// An entry of `__pthread_keys`.
struct KeyRecord {
  Word sequence;
  void (*destructor)(void*);
};

/// A thread's value of a key. It counts only if its sequence is the key's.
struct KeyValue {
  static constexpr std::size_t perBlock = 32;

  Word sequence;
  void* value;
};

/// The static TLS block of one loaded library or program.
struct ModuleBlock {
  Range range;
  bool isProgram = false;
  bool permanent = false;  ///< It was loaded with the program, and so is never unloaded.
  Word codeBegin = 0;
  Word codeEnd = 0;
};

struct Layout {
  /// Throws `std::runtime_error` if an assumption does not hold.
  static Layout read();

  /// The static TLS that modules have so far. It grows and shrinks with `dlopen` and `dlclose`.
  [[nodiscard]] Range tlsInUse() const noexcept;
  /// The modules that have static TLS in the calling thread.
  [[nodiscard]] std::vector<ModuleBlock> modules() const;

  /// The start of the memory that holds the thread's DTV. glibc points only into the middle of it,
  /// which Valgrind reports as a possible leak unless a pointer to the start is kept too.
  [[nodiscard]] void* dtvAllocation(ThreadPointer thread) const noexcept;

  Range whole;       ///< The descriptor and all static TLS, with the room for later modules.
  Range descriptor;  ///< `struct pthread`, with the header that the ABI prescribes.
  std::size_t alignment = 0;

  Offset threadId = 0;
  Offset listNode = 0;
  Offset dtv = 0;
  Offset cancelState = 0;
  Offset flags = 0;  ///< Among them, whether the next two are known to be the kernel's.
  Offset policy = 0;
  Offset priority = 0;
  Offset keyBlocks = 0;  ///< Pointers to blocks of `KeyValue`.
  Offset keysUsed = 0;   ///< A flag that `pthread_setspecific` sets.

  const KeyRecord* keys = nullptr;
  ListNode* threadList = nullptr;  ///< `_dl_stack_user`: the threads on stacks not glibc's own.
  int* threadListLock = nullptr;
  const std::size_t* highestModuleId = nullptr;
  const std::size_t* staticTlsUsed = nullptr;
  std::size_t permanentModules = 0;
  bool staticProgram = false;
};

/// Holds the lock of glibc's lists of threads. `dlopen` holds it while it initialises a new
/// module's static TLS in every listed thread, and `setuid` while it signals them. It calls no
/// hook.
class ThreadListLock {
 public:
  explicit ThreadListLock(const Layout& layout) noexcept;
  ~ThreadListLock();
  ThreadListLock(const ThreadListLock&) = delete;
  ThreadListLock& operator=(const ThreadListLock&) = delete;

  void link(ThreadPointer thread) const noexcept;
  void unlink(ThreadPointer thread) const noexcept;

 private:
  CriticalSection notPreempted_;
  const Layout& layout_;
};

/// Gives `thread` a priority below any that a debugger asks libthread_db for, and has glibc take it
/// for unknown. gdb would otherwise list every context of a core as an OS thread without registers.
void hideFromDebuggers(const Layout& layout, ThreadPointer thread) noexcept;

/// Gives `thread` a DTV and the initial values of every loaded module. Returns false without
/// memory.
bool allocateTls(ThreadPointer thread) noexcept;

}  // namespace weft::detail::glibc
