#include "thread_image.hpp"

#include <sys/auxv.h>
#include <sys/rseq.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <span>

#include "exit_notice.hpp"
#include "sched/src/base/assert.hpp"
#include "sched/src/base/peek.hpp"
#include "sched/src/base/valgrind.hpp"

namespace weft::detail::glibc {
namespace {

// A long range is compared a page at a time before it is written, so that a large variable takes
// memory only in the threads that use it.
constexpr Offset comparedChunk = 4096;

// ASan and TSan intercept `memcmp` and `memcpy`, so under them bytes are handled one at a time.
// To Valgrind, equal bytes may still differ in whether they have been initialised.
WEFT_UNSANITIZED bool sameBytes(ThreadPointer a, ThreadPointer b, Range range) noexcept {
  if (valgrind::running()) [[unlikely]]
    return false;
  const auto* first = &a.at<volatile std::byte>(range.begin);
  const auto* second = &b.at<volatile std::byte>(range.begin);
  if (!hasAsanOrTsan()) [[likely]]
    return std::memcmp(&a.at<std::byte>(range.begin), &b.at<std::byte>(range.begin),
                       range.size()) == 0;
  for (std::size_t i = 0; i < range.size(); ++i) {
    if (first[i] != second[i]) return false;
  }
  return true;
}

WEFT_UNSANITIZED void copyChunk(ThreadPointer from, ThreadPointer to, Range range) noexcept {
  if (!hasAsanOrTsan()) [[likely]] {
    std::memcpy(&to.at<std::byte>(range.begin), &from.at<std::byte>(range.begin), range.size());
    return;
  }
  for (Offset i = range.begin; i < range.end; ++i) to.at<volatile char>(i) = from.at<char>(i);
}

void copyBytes(ThreadPointer from, ThreadPointer to, Range range) noexcept {
  if (range.end - range.begin <= comparedChunk) [[likely]]
    return copyChunk(from, to, range);
  while (range.begin < range.end) {
    const auto intoPage = static_cast<Offset>((to.address() + range.begin) % comparedChunk);
    const Range chunk{range.begin, std::min(range.end, range.begin + comparedChunk - intoPage)};
    if (!sameBytes(from, to, chunk)) copyChunk(from, to, chunk);
    range.begin = chunk.end;
  }
}

// Calls `visit` for each part of `range` that lies in none of `holes`, which are in order.
template <class Visit>
void forEachOutside(Range range, std::span<const Range> holes, Visit visit) {
  for (const Range& hole : holes) {
    const Range before{range.begin, std::min(range.end, hole.begin)};
    if (hole.begin == hole.end) continue;
    if (before.begin < before.end) visit(before);
    range.begin = std::max(range.begin, hole.end);
  }
  if (range.begin < range.end) visit(range);
}

Range rangeOf(Offset offset, std::size_t size) noexcept {
  return {offset, offset + static_cast<Offset>(size)};
}

bool mayWriteThreadPointer() noexcept {
#if defined(__x86_64__)
  constexpr unsigned long fsgsbase = 2;  // HWCAP2_FSGSBASE
  return (getauxval(AT_HWCAP2) & fsgsbase) != 0;
#else
  return true;
#endif
}

}  // namespace

constinit const ThreadImage* ThreadImage::current = nullptr;

ThreadImage::ThreadImage()
    : layout_(Layout::read()),
      probe_(probeThread(layout_)),
      storage_(layout_.whole.size() + layout_.alignment),
      errorNumber_(ThreadPointer::current().offsetOf(&errno)) {
  WEFT_ASSERT(!current);
  const Word unaligned = reinterpret_cast<Word>(storage_.data()) - layout_.whole.begin;
  pointer_ =
      ThreadPointer((unaligned + layout_.alignment - 1) / layout_.alignment * layout_.alignment);
  check(probe_.lentWords.size() <= maxLentWords, "a sanitizer keeps only a few words a thread");
  lentCount_ = probe_.lentWords.size();
  std::ranges::copy(probe_.lentWords, lent_);
  planRestoring();
  copied_.reserve(permanent_.size() / comparedChunk + 3);  // Nothing may throw once it is linked.
  selfPointers_.reserve((layout_.descriptor.size() + probe_.libcBlock.size()) / wordSize + 2);
  selfPointersInTls_.reserve(selfPointers_.capacity());

  copyFromProbe(layout_.descriptor);
  pointer_.at<pid_t>(layout_.threadId) = INT_MAX;  // No thread's, so `setuid` signals nobody.
  hideFromDebuggers(layout_, pointer_);
  // Linked first, so that it misses no module that is being loaded.
  ThreadListLock(layout_).link(pointer_);
  if (!allocateTls(pointer_)) {
    ThreadListLock(layout_).unlink(pointer_);
    throw std::bad_alloc();
  }
  dtvForValgrind_ = layout_.dtvAllocation(pointer_);
  dtvLength_ =
      std::min(pointer_.at<DtvEntry*>(layout_.dtv)[-1].value, peek(*layout_.highestModuleId));
  copyFromProbe(probe_.libcBlock);  // glibc sets a few of its variables when a thread starts.
  probe_.fresh = {};
  // The kernel keeps only the OS thread's own area up to date.
  pointer_.at<rseq>(__rseq_offset).cpu_id =
      static_cast<std::uint32_t>(RSEQ_CPU_ID_REGISTRATION_FAILED);
  planCopying();

  threadPointerIsWritable = mayWriteThreadPointer();
  current = this;
}

ThreadImage::~ThreadImage() {
  current = nullptr;
  ThreadListLock(layout_).unlink(pointer_);
  std::free(layout_.dtvAllocation(pointer_));
}

void ThreadImage::copyFromProbe(Range range) noexcept {
  const ThreadPointer copy(reinterpret_cast<Word>(probe_.fresh.data()) - layout_.whole.begin);
  copyChunk(copy, pointer_, range);
  range = range.inWords();
  for (Offset offset = range.begin; offset < range.end; offset += wordSize) {
    Word& word = pointer_.at(offset);
    const auto target = static_cast<Offset>(word - probe_.pointer.address());
    if (layout_.whole.contains(target) &&
        !rangeOf(layout_.listNode, sizeof(ListNode)).contains(offset)) {
      word = pointer_.address() + target;
      selfPointers_.push_back(offset);
      if (!layout_.descriptor.contains(offset)) selfPointersInTls_.push_back(offset);
    } else if (probe_.stack.contains(target)) {
      word = 0;
    }
  }
}

void ThreadImage::planRestoring() {
  const Range used = layout_.tlsInUse();
  const Offset edge = used.end == 0 ? 0 : used.begin;
  permanent_ = {edge, edge};
  const auto include = [&](Range range) {
    permanent_ = {std::min(permanent_.begin, range.begin), std::max(permanent_.end, range.end)};
  };
  for (const ModuleBlock& module : layout_.modules()) {
    if (module.permanent) include(module.range);
  }
  if (used.contains(__rseq_offset)) include(rangeOf(__rseq_offset, offsetof(rseq, rseq_cs)));

  const Offset own = ThreadPointer::current().offsetOf(&weftThread);
  check(used.contains(own), "Weft's own thread-local variables are in static storage");
  leftAlone_ = {rangeOf(own, sizeof weftThread), rangeOf(destructorListOffset(), wordSize),
                probe_.allocatorBlock, probe_.tsanBlock};
  for (const Offset word : probe_.lentWords) leftAlone_.push_back(rangeOf(word, wordSize));
  std::ranges::sort(leftAlone_, {}, &Range::begin);
  forEachOutside(permanent_, leftAlone_, [&](Range range) { restored_.push_back(range); });
}

// Even to read a new context's pages would cost a fault for each.
void ThreadImage::planCopying() {
  forEachOutside(permanent_, {&probe_.tsanBlock, 1}, [&](Range range) {
    for (Offset begin = range.begin; begin < range.end; begin += comparedChunk) {
      Range part{begin, std::min(range.end, begin + comparedChunk)};
      while (part.begin < part.end && pointer_.at<char>(part.begin) == 0) ++part.begin;
      while (part.begin < part.end && pointer_.at<char>(part.end - 1) == 0) --part.end;
      if (part.begin < part.end) copied_.push_back(part);
    }
  });
}

Range ThreadImage::lateModules() const noexcept {
  const Range used = layout_.tlsInUse();
  return used.end == 0 ? Range{used.begin, permanent_.begin} : Range{permanent_.end, used.end};
}

WEFT_UNSANITIZED void ThreadImage::rebase(ThreadPointer place, ThreadPointer thread,
                                          const std::vector<Offset>& words) const noexcept {
  const Word distance = thread.address() - pointer_.address();
  for (const Offset offset : words) place.at(offset) = pointer_.at(offset) + distance;
}

void ThreadImage::copyTo(ThreadPointer place, ThreadPointer thread) const noexcept {
  copyChunk(pointer_, place, layout_.descriptor);
  for (const Range& range : copied_) copyChunk(pointer_, place, range);
  rebase(place, thread, selfPointers_);
}

void ThreadImage::copyLateModules(ThreadPointer thread,
                                  const ThreadListLock& /*held*/) const noexcept {
  // In a plugin Weft is itself a late module, and the caller has set its variables.
  forEachOutside(lateModules(), leftAlone_,
                 [&](Range range) { copyBytes(pointer_, thread, range); });
}

// glibc lengthens it with realloc when the thread meets a later module.
WEFT_UNSANITIZED DtvEntry* ThreadImage::makeDtv(ThreadPointer thread) const noexcept {
  auto* table = static_cast<DtvEntry*>(std::malloc((dtvLength_ + 2) * sizeof(DtvEntry)));
  if (!table) return nullptr;

  const DtvEntry* original = pointer_.at<DtvEntry*>(layout_.dtv);
  DtvEntry* dtv = table + 1;
  dtv[-1] = {dtvLength_, nullptr};
  dtv[0] = original[0];
  for (std::size_t id = 1; id <= dtvLength_; ++id) {
    const auto block = static_cast<Offset>(original[id].value - pointer_.address());
    dtv[id] = {layout_.whole.contains(block) ? thread.address() + block : original[id].value,
               nullptr};
  }
  if (__lsan_ignore_object) __lsan_ignore_object(table);
  return dtv;
}

// `dlopen` may be writing a late module into the image and into this thread. While the two are the
// same, nothing needs writing and so nothing can be lost; otherwise the lock waits for `dlopen`.
void ThreadImage::restoreVariables(ThreadPointer thread) const noexcept {
  for (const Range& range : restored_) copyBytes(pointer_, thread, range);
  rebase(thread, thread, selfPointersInTls_);
  const Range late = lateModules();
  if (late.begin >= late.end) return;
  forEachOutside(late, leftAlone_, [&](Range range) {
    if (sameBytes(pointer_, thread, range)) return;
    const ThreadListLock held(layout_);
    copyBytes(pointer_, thread, range);
  });
}

bool ThreadImage::hasInitialVariables(ThreadPointer thread,
                                      const ThreadListLock& /*held*/) const noexcept {
  bool same = sameBytes(pointer_, thread, probe_.allocatorBlock);
  forEachOutside(layout_.tlsInUse(), leftAlone_, [&](Range range) {
    if (!same || sameBytes(pointer_, thread, range)) return;
    for (Offset offset = range.begin; same && offset < range.end; ++offset) {
      same = peek(thread.at<char>(offset)) == peek(pointer_.at<char>(offset)) ||
             rangeOf(errorNumber_, sizeof(int)).contains(offset) ||
             std::ranges::count(selfPointersInTls_, offset & -wordSize) != 0;
    }
  });
  return same;
}

Word ThreadImage::initialWord(ThreadPointer thread, Offset offset) const noexcept {
  const Word word = peek(pointer_.at(offset));
  const bool moves = layout_.whole.contains(static_cast<Offset>(word - pointer_.address())) &&
                     std::ranges::count(selfPointers_, offset) != 0;
  return moves ? word + thread.address() - pointer_.address() : word;
}

}  // namespace weft::detail::glibc
