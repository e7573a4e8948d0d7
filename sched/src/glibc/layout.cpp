#include "layout.hpp"

#include <gnu/libc-version.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "sched/src/base/peek.hpp"

// glibc's private symbols. They are weak, so that a missing one fails a check and not the link.
// NOLINTBEGIN(readability-identifier-naming,modernize-avoid-c-arrays)
#pragma GCC visibility push(default)
extern "C" {
// A field's size in bits, its number of elements and its offset, from nptl_db/structs.def.
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_tid[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_list[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_dtvp[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_cancelhandling[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_schedpolicy[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_schedparam_sched_priority[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_specific[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_dtv_dtv[3];
[[gnu::weak]] extern const std::uint32_t _thread_db___pthread_keys[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_key_struct_destr[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_key_data_data[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_pthread_key_data_level2_data[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_rtld_global__dl_stack_user[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_rtld_global__dl_tls_dtv_slotinfo_list[3];
[[gnu::weak]] extern const std::uint32_t _thread_db_sizeof_pthread;

[[gnu::weak]] extern const weft::detail::glibc::KeyRecord __pthread_keys[];
[[gnu::weak]] extern char* __nptl_rtld_global;
[[gnu::weak]] void _dl_get_tls_static_info(std::size_t* size, std::size_t* alignment);
[[gnu::weak]] void* _dl_allocate_tls(void* threadPointer);

// A static program has these in place of the fields of `_rtld_global`.
[[gnu::weak]] extern weft::detail::glibc::ListNode _dl_stack_user;
[[gnu::weak]] extern int _dl_stack_cache_lock;
[[gnu::weak]] extern std::size_t _dl_tls_max_dtv_idx;
[[gnu::weak]] extern std::size_t _dl_tls_static_nelem;
[[gnu::weak]] extern std::size_t _dl_tls_static_used;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,modernize-avoid-c-arrays)

namespace weft::detail::glibc {

constinit bool threadPointerIsWritable = false;

namespace {

#if defined(__x86_64__)
constexpr bool tlsIsBelowPointer = true;
constexpr Offset abiHeaderSize = 0;  // It is part of `struct pthread`.
#else
constexpr bool tlsIsBelowPointer = false;
constexpr Offset abiHeaderSize = 2 * wordSize;
#endif

// The fields of `_rtld_global` around the two that debuggers are told of.
struct RtldTls {
  std::size_t highestModuleId;
  void* slotInfoList;
  std::size_t staticModules;
  std::size_t staticTlsUsed;
};

struct RtldThreads {
  ListNode onOwnStacks;
  ListNode cachedStacks;
  std::size_t cachedBytes;
  Word inFlight;
  int lock;
};

Offset fieldOffset(const std::uint32_t* field, std::size_t size, const char* assumption) {
  check(field && field[0] == size * CHAR_BIT, assumption);
  return field[2];
}

void readDescriptor(Layout& layout) {
  check(&_thread_db_sizeof_pthread && _dl_get_tls_static_info && _dl_allocate_tls,
        "it exports the size of a thread's descriptor and its TLS functions");
  const auto self = ThreadPointer::current();
  const Offset begin = self.offsetOf(std::bit_cast<const void*>(pthread_self()));
  layout.descriptor = {begin, begin + _thread_db_sizeof_pthread + abiHeaderSize};
  check(tlsIsBelowPointer ? begin == 0 : layout.descriptor.end == abiHeaderSize,
        "a thread's descriptor lies next to its thread pointer");

  std::size_t staticSize = 0;
  _dl_get_tls_static_info(&staticSize, &layout.alignment);
  const auto size = static_cast<Offset>(staticSize);
  layout.whole = tlsIsBelowPointer ? Range{layout.descriptor.end - size, layout.descriptor.end}
                                   : Range{begin, size};
  layout.whole = layout.whole.inWords();

  constexpr std::size_t keyBlocksSize = PTHREAD_KEYS_MAX / KeyValue::perBlock * sizeof(void*);
  const auto field = [&](const std::uint32_t* description, std::size_t bytes) {
    return begin + fieldOffset(description, bytes, "it describes the fields of a descriptor");
  };
  layout.threadId = field(_thread_db_pthread_tid, sizeof(pid_t));
  layout.listNode = field(_thread_db_pthread_list, sizeof(ListNode));
  layout.dtv = field(_thread_db_pthread_dtvp, sizeof(void*));
  layout.cancelState = field(_thread_db_pthread_cancelhandling, sizeof(int));
  layout.flags = layout.cancelState + Offset{sizeof(int)};
  layout.policy = field(_thread_db_pthread_schedpolicy, sizeof(int));
  layout.priority = field(_thread_db_pthread_schedparam_sched_priority, sizeof(int));
  layout.keyBlocks = field(_thread_db_pthread_specific, keyBlocksSize);
  layout.keysUsed = layout.keyBlocks + static_cast<Offset>(keyBlocksSize);
  check(self.at<pid_t>(layout.threadId) == systemCall(SYS_gettid),
        "a descriptor holds its thread's id where debuggers are told");
  fieldOffset(_thread_db_dtv_dtv, sizeof(DtvEntry), "an entry of a DTV has two words");
}

void readKeys(Layout& layout) {
  constexpr auto assumption = "keys and their values are pairs of words, in blocks of 32";
  fieldOffset(_thread_db___pthread_keys, sizeof(KeyRecord), assumption);
  fieldOffset(_thread_db_pthread_key_data_level2_data, sizeof(KeyValue), assumption);
  check(__pthread_keys && _thread_db___pthread_keys[1] == PTHREAD_KEYS_MAX &&
            _thread_db_pthread_key_data_level2_data[1] == KeyValue::perBlock &&
            fieldOffset(_thread_db_pthread_key_struct_destr, wordSize, assumption) == wordSize &&
            fieldOffset(_thread_db_pthread_key_data_data, wordSize, assumption) == wordSize,
        assumption);
  layout.keys = __pthread_keys;
}

void readLoaderState(Layout& layout) {
  layout.staticProgram = &_dl_stack_user != nullptr;
  if (layout.staticProgram) {
    check(&_dl_stack_cache_lock && &_dl_tls_max_dtv_idx && &_dl_tls_static_nelem &&
              &_dl_tls_static_used,
          "a static program has the loader's variables");
    layout.threadList = &_dl_stack_user;
    layout.threadListLock = &_dl_stack_cache_lock;
    layout.highestModuleId = &_dl_tls_max_dtv_idx;
    layout.staticTlsUsed = &_dl_tls_static_used;
    layout.permanentModules = _dl_tls_static_nelem;
    return;
  }
  constexpr auto assumption = "it describes the loader's lists of threads and of modules";
  check(&__nptl_rtld_global && __nptl_rtld_global, assumption);
  auto& threads = *reinterpret_cast<RtldThreads*>(
      __nptl_rtld_global +
      fieldOffset(_thread_db_rtld_global__dl_stack_user, sizeof(ListNode), assumption));
  const auto& tls = *reinterpret_cast<RtldTls*>(
      __nptl_rtld_global - offsetof(RtldTls, slotInfoList) +
      fieldOffset(_thread_db_rtld_global__dl_tls_dtv_slotinfo_list, wordSize, assumption));
  const int lockState = peek(threads.lock);
  check(peek(threads.cachedStacks.next) && peek(threads.cachedStacks.previous) &&
            peek(threads.cachedBytes) % pageSize() == 0 && lockState >= 0 && lockState <= 2,
        "the lock of the lists of threads follows the cache of stacks");
  layout.threadList = &threads.onOwnStacks;
  layout.threadListLock = &threads.lock;
  layout.highestModuleId = &tls.highestModuleId;
  layout.staticTlsUsed = &tls.staticTlsUsed;
  layout.permanentModules = tls.staticModules;
}

void checkStaticTls(const Layout& layout) {
  constexpr auto assumption = "the loader's counts of static TLS lie around its list of modules";
  const Range used = layout.tlsInUse();
  check(layout.permanentModules >= 1 && layout.permanentModules <= peek(*layout.highestModuleId) &&
            used.begin >= layout.whole.begin && used.end <= layout.whole.end,
        assumption);
  for (const ModuleBlock& module : layout.modules()) {
    check(!module.permanent || (module.range.begin >= used.begin && module.range.end <= used.end),
          assumption);
  }
}

std::atomic<std::uint32_t>& asFutex(int* lock) noexcept {
  return *reinterpret_cast<std::atomic<std::uint32_t>*>(lock);
}

}  // namespace

void check(bool holds, const char* assumption) {
  if (holds) return;
  throw std::runtime_error(std::string("weft: cannot give virtual threads their own thread-local "
                                       "storage on glibc ") +
                           gnu_get_libc_version() + ", which fails the check that " + assumption);
}

Layout Layout::read() {
  Layout layout;
  readDescriptor(layout);
  readKeys(layout);
  readLoaderState(layout);
  checkStaticTls(layout);
  return layout;
}

WEFT_UNSANITIZED void* Layout::dtvAllocation(ThreadPointer thread) const noexcept {
  return thread.at<DtvEntry*>(dtv) - 1;
}

Range Layout::tlsInUse() const noexcept {
  const auto used = static_cast<Offset>(peek(*staticTlsUsed));
  return (tlsIsBelowPointer ? Range{-used, 0} : Range{abiHeaderSize, used}).inWords();
}

std::vector<ModuleBlock> Layout::modules() const {
  struct Search {
    const Layout& layout;
    std::vector<ModuleBlock> found;
    bool first = true;
  } search{*this, {}};
  search.found.reserve(peek(*highestModuleId));  // Nothing may throw through the loader.
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        auto& [layout, found, first] = *static_cast<Search*>(data);
        const Offset begin = ThreadPointer::current().offsetOf(module->dlpi_tls_data);
        ModuleBlock block{.range = {begin, begin},
                          .isProgram = std::exchange(first, false),
                          .permanent = module->dlpi_tls_modid <= layout.permanentModules};
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_type == PT_TLS) block.range.end += static_cast<Offset>(segment.p_memsz);
          if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
          block.codeBegin = module->dlpi_addr + segment.p_vaddr;
          block.codeEnd = block.codeBegin + segment.p_memsz;
        }
        if (layout.whole.contains(begin) && found.size() < found.capacity()) found.push_back(block);
        return 0;
      },
      &search);
  return std::move(search.found);
}

// glibc's `lll_lock`: 0 is free, 1 is held, and 2 is held with waiters.
ThreadListLock::ThreadListLock(const Layout& layout) noexcept : layout_(layout) {
  std::atomic<std::uint32_t>& lock = asFutex(layout_.threadListLock);
  constexpr int spins = 100;
  for (int i = 0; i < spins; ++i) {
    if (std::uint32_t free = 0; lock.load() == 0 && lock.compare_exchange_strong(free, 1)) return;
    relaxCpu();
  }
  while (lock.exchange(2) != 0) futexWait(lock, 2);
}

ThreadListLock::~ThreadListLock() {
  std::atomic<std::uint32_t>& lock = asFutex(layout_.threadListLock);
  if (lock.exchange(0) > 1) futexWake(&lock);
}

WEFT_UNSANITIZED void ThreadListLock::link(ThreadPointer thread) const noexcept {
  ListNode& head = *layout_.threadList;
  auto& node = thread.at<ListNode>(layout_.listNode);
  node.next = head.next;
  node.previous = &head;
  std::atomic_thread_fence(std::memory_order_release);  // A fork may copy the list at any moment.
  head.next->previous = &node;
  head.next = &node;
}

WEFT_UNSANITIZED void ThreadListLock::unlink(ThreadPointer thread) const noexcept {
  auto& node = thread.at<ListNode>(layout_.listNode);
  node.next->previous = node.previous;
  node.previous->next = node.next;
}

void hideFromDebuggers(const Layout& layout, ThreadPointer thread) noexcept {
  constexpr int schedulingIsKnown = 0x20 | 0x40;  // ATTR_FLAG_SCHED_SET and ATTR_FLAG_POLICY_SET
  constexpr int lowestListed = -20;               // TD_THR_LOWEST_PRIORITY
  thread.at<int>(layout.flags) &= ~schedulingIsKnown;
  thread.at<int>(layout.policy) = SCHED_BATCH;  // With SCHED_OTHER the priority would not count.
  thread.at<int>(layout.priority) = lowestListed - 1;
}

bool allocateTls(ThreadPointer thread) noexcept {
  return _dl_allocate_tls(&thread.at<std::byte>(0)) != nullptr;
}

}  // namespace weft::detail::glibc
