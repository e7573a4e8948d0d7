#include "exit_notice.hpp"

#include <link.h>

#include <cerrno>
#include <cstdlib>
#include <span>

#include "layout.hpp"
#include "sched/src/base/errno_guard.hpp"

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object, void* inModule);
[[gnu::weak]] void __call_tls_dtors();
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace weft::detail::glibc {
namespace {

// glibc's `struct dtor_list`.
struct DestructorEntry {
  Word encryptedFunction;
  void* object;
  void* module;
  DestructorEntry* older;
};

// Written once, while the library is loaded.
constinit DestructorEntry noticeEntry{};
constinit Offset listOffset = 0;

std::span<const Word> blockAroundErrno() noexcept {
  std::span<const Word> block;
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        const auto begin = reinterpret_cast<Word>(module->dlpi_tls_data);
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_type != PT_TLS || reinterpret_cast<Word>(&errno) - begin >= segment.p_memsz)
            continue;
          *static_cast<std::span<const Word>*>(data) = {std::bit_cast<const Word*>(begin),
                                                        segment.p_memsz / wordSize};
          return 1;
        }
        return 0;
      },
      &block);
  return block;
}

// Besides `errno`, the words that a registration changes all point to memory of glibc's.
WEFT_UNSANITIZED void learnFromRegistering(ExitNotice notice) noexcept {
  const std::span<const Word> block = blockAroundErrno();
  auto* before = static_cast<Word*>(std::calloc(block.size(), wordSize));
  for (std::size_t i = 0; before && i < block.size(); ++i) before[i] = block[i];
  {
    const ErrnoGuard keepErrno;
    __cxa_thread_atexit_impl(notice, &noticeEntry, &noticeEntry);
  }
  for (std::size_t i = 0; before && i < block.size(); ++i) {
    const Word now = static_cast<const volatile Word&>(block[i]);
    if (now == before[i] || now < pageSize() || now % wordSize != 0) continue;
    const auto& entry = *std::bit_cast<const DestructorEntry*>(now);
    if (entry.object != &noticeEntry || reinterpret_cast<Word>(entry.older) != before[i]) continue;
    noticeEntry = entry;
    noticeEntry.older = nullptr;
    listOffset = ThreadPointer::current().offsetOf(&block[i]);
    break;
  }
  std::free(before);
}

}  // namespace

void registerExitNotice(ExitNotice notice) noexcept {
  if (listOffset == 0) return learnFromRegistering(notice);
  __cxa_thread_atexit_impl(notice, &noticeEntry, &noticeEntry);
}

Offset destructorListOffset() {
  check(listOffset != 0 && __call_tls_dtors,
        "a thread's destructors are a list of four-word entries");
  return listOffset;
}

WEFT_UNSANITIZED bool plantExitNotice(ThreadPointer thread) noexcept {
  auto* entry = static_cast<DestructorEntry*>(std::malloc(sizeof(DestructorEntry)));
  if (!entry) return false;
  *entry = noticeEntry;
  if (__lsan_ignore_object) __lsan_ignore_object(entry);
  entry->older = thread.at<DestructorEntry*>(listOffset);
  thread.at<DestructorEntry*>(listOffset) = entry;
  ThreadHead& head = thread.copyOf(weftThread);
  head.exitNotice = entry;
  head.watchedForExit = true;
  return true;
}

WEFT_UNSANITIZED void removeExitNotice(ThreadPointer thread) noexcept {
  ThreadHead& head = thread.copyOf(weftThread);
  std::free(head.exitNotice);
  head.exitNotice = nullptr;
  head.watchedForExit = false;
  thread.at<DestructorEntry*>(listOffset) = nullptr;
}

WEFT_UNSANITIZED bool hasThreadLocalDestructors() noexcept {
  return ThreadPointer::current().at<void*>(listOffset) != weftThread.exitNotice;
}

void runThreadLocalDestructors() noexcept {
  weftThread.watchedForExit = false;
  __call_tls_dtors();
  weftThread.exitNotice = nullptr;
}

}  // namespace weft::detail::glibc
