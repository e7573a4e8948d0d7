#include "thread_context.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <utility>

#include "exit_notice.hpp"
#include "sched/src/base/assert.hpp"
#include "sched/src/base/peek.hpp"
#include "thread_end.hpp"

namespace weft::detail::glibc {
namespace {

// A thread id is a generation above a slot. It stays below 2^28, since the id of a thread's CPU
// clock has room for no more, and a longer one might be taken for a real thread's.
constexpr std::uint32_t slotCount = firstVirtualThreadId;
constexpr pid_t endOfThreadIds = 1 << 28;

// What contexts leave to later ones. `ThreadListLock` guards it.
struct Leftovers {
  std::uint32_t slotsMade = 0;
  std::vector<std::uint32_t> freeSlots;  // It has room for all, so freeing one allocates nothing.
  std::vector<Word> unfreeable;          // Rows of `ProbeResult::unfreeableWords`.
};

Leftovers& leftovers() {
  static auto* const kept = new Leftovers;
  return *kept;
}

// Returns zero if there is none.
std::uint32_t takeSlot(const ThreadListLock& /*held*/) noexcept try {
  Leftovers& left = leftovers();
  if (left.freeSlots.empty()) {
    if (left.slotsMade + 1 == slotCount) return 0;
    if (left.freeSlots.capacity() <= left.slotsMade)
      left.freeSlots.reserve(2 * left.slotsMade + 64);
    return ++left.slotsMade;
  }
  const std::uint32_t slot = left.freeSlots.back();
  left.freeSlots.pop_back();
  return slot;
} catch (const std::bad_alloc&) {
  return 0;
}

// Each process starts its ids elsewhere, since a lock in shared memory knows its owner by one.
pid_t firstThreadId(std::uint32_t slot) noexcept {
  static const auto shift = static_cast<std::uint32_t>(getpid()) * 0x9E3779B1U;
  return firstVirtualThreadId + static_cast<pid_t>((slot + (shift >> 8)) % slotCount);
}

WEFT_UNSANITIZED void takeUnfreeable(ThreadPointer thread,
                                     const ThreadListLock& /*held*/) noexcept {
  std::vector<Word>& rows = leftovers().unfreeable;
  if (rows.empty()) return;
  const std::vector<Offset>& offsets = ThreadImage::instance().probe().unfreeableWords;
  for (auto offset = offsets.rbegin(); offset != offsets.rend(); ++offset) {
    thread.at(*offset) = rows.back();
    rows.pop_back();
  }
}

WEFT_UNSANITIZED void leaveUnfreeable(ThreadPointer thread, const ThreadListLock& /*held*/) noexcept
    try {
  const std::vector<Offset>& offsets = ThreadImage::instance().probe().unfreeableWords;
  if (std::ranges::none_of(offsets, [&](Offset offset) { return peek(thread.at(offset)) != 0; }))
    return;
  std::vector<Word>& rows = leftovers().unfreeable;
  if (rows.capacity() < rows.size() + offsets.size())
    rows.reserve(2 * rows.size() + offsets.size());
  for (const Offset offset : offsets) rows.push_back(thread.at(offset));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a few bytes are lost.
}

// The entries for modules that were loaded later, up to `highestId`.
WEFT_UNSANITIZED std::span<DtvEntry> lateBlocks(ThreadPointer thread,
                                                std::size_t highestId) noexcept {
  const Layout& layout = ThreadImage::instance().layout();
  DtvEntry* dtv = thread.at<DtvEntry*>(layout.dtv);
  const std::size_t end = std::min(dtv[-1].value, highestId) + 1;
  return {dtv + std::min(layout.permanentModules + 1, end), dtv + end};
}

WEFT_UNSANITIZED void freeLateBlocks(ThreadPointer thread, std::size_t highestId) noexcept {
  for (DtvEntry& entry : lateBlocks(thread, highestId)) {
    if (!entry.allocation) continue;
    std::free(entry.allocation);
    entry.value = DtvEntry::unallocated;
    entry.allocation = nullptr;
    thread.copyOf(weftThread).exceptions = nullptr;  // In a plugin, they may have been in there.
  }
}

bool protect(std::span<std::byte> pages, int access) noexcept {
  return systemCall(SYS_mprotect, pages.data(), pages.size(), access) == 0;
}

}  // namespace

struct ThreadContext::Saved {
  struct Changed {
    Offset offset;
    Word value;
  };

  std::span<Changed> changes() noexcept { return {reinterpret_cast<Changed*>(this + 1), count}; }

  FiberHead* fiber;
  CarrierHead* carrier;
  std::ptrdiff_t toOsThread;
  std::uint32_t criticalDepth;
  int errorNumber;
  std::uint32_t count;  // Of the descriptor's words that follow.
};

std::size_t ThreadContext::footprint() noexcept {
  const Layout& layout = ThreadImage::instance().layout();
  return layout.whole.size() + layout.alignment;
}

std::byte* ThreadContext::placeBelow(std::byte* end) noexcept {
  const Layout& layout = ThreadImage::instance().layout();
  const Word highest = reinterpret_cast<Word>(end) - layout.whole.end;
  pointer_ = ThreadPointer(highest / layout.alignment * layout.alignment);
  return &pointer_.at<std::byte>(layout.whole.begin);
}

// All but the late modules and the link.
WEFT_UNSANITIZED bool ThreadContext::build(ThreadPointer place,
                                           std::span<std::byte> stack) noexcept {
  const ThreadImage& image = ThreadImage::instance();
  image.copyTo(place, pointer_);
  place.at<std::byte*>(image.probe().stackBottom) = stack.data();
  place.at<std::size_t>(image.probe().stackSize) = stack.size();
  place.at<void*>(destructorListOffset()) = nullptr;
  place.copyOf(weftThread) = {};
  DtvEntry* dtv = image.makeDtv(pointer_);
  place.at<DtvEntry*>(image.layout().dtv) = dtv;
  if (dtv && plantExitNotice(place)) return true;
  if (dtv) std::free(dtv - 1);
  return false;
}

WEFT_UNSANITIZED bool ThreadContext::create(std::span<std::byte> stack) noexcept {
  WEFT_ASSERT(!exists() && !weftThread.fiber);
  const ThreadImage& image = ThreadImage::instance();
  if (!build(pointer_, stack)) return false;
  {
    const ThreadListLock held(image.layout());
    slot_ = takeSlot(held);
    if (exists()) {
      pointer_.at<pid_t>(image.layout().threadId) = firstThreadId(slot_);
      dtvForValgrind_ = image.layout().dtvAllocation(pointer_);
      takeUnfreeable(pointer_, held);
      image.copyLateModules(pointer_, held);
      held.link(pointer_);
      return true;
    }
  }
  removeExitNotice(pointer_);
  std::free(image.layout().dtvAllocation(pointer_));
  return false;
}

WEFT_UNSANITIZED void ThreadContext::release() noexcept {
  if (!exists()) return;
  const ThreadImage& image = ThreadImage::instance();
  ThreadHead& head = pointer_.copyOf(weftThread);
  head.fiber = nullptr;
  head.carrier = nullptr;
  callOn(pointer_, [] { return runKeyDestructors(Keys::all); });
  freeKeyBlocks(pointer_);
  removeExitNotice(pointer_);
  freeLateBlocks(pointer_, SIZE_MAX);
  {
    const ThreadListLock held(image.layout());
    held.unlink(pointer_);
    leaveUnfreeable(pointer_, held);
    leftovers().freeSlots.push_back(std::exchange(slot_, 0));
  }
  std::free(image.layout().dtvAllocation(pointer_));
}

WEFT_UNSANITIZED void ThreadContext::reset() noexcept {
  WEFT_ASSERT(ThreadPointer::current().address() == pointer_.address());
  const ThreadImage& image = ThreadImage::instance();
  const Layout& layout = image.layout();
  // A block of a module that has been unloaded goes when its number is used again.
  if (const std::size_t highestId = peek(*layout.highestModuleId);
      highestId > layout.permanentModules) {
    freeLateBlocks(pointer_, highestId);
    dtvForValgrind_ = layout.dtvAllocation(pointer_);
  }
  image.restoreVariables(pointer_);

  auto& id = pointer_.at<pid_t>(layout.threadId);
  const pid_t next = id + firstVirtualThreadId;
  id = next < endOfThreadIds ? next : next - endOfThreadIds + firstVirtualThreadId;
  // `setuid` may be marking it too, and does not mind: nothing signals a context.
  __atomic_store_n(&pointer_.at<int>(layout.cancelState), 0, __ATOMIC_RELAXED);

  // Without memory, only an `exit` on this thread is noticed later than it might be.
  if (!weftThread.exitNotice) plantExitNotice(pointer_);
}

std::span<std::byte> ThreadContext::pages() const noexcept {
  const Range whole = ThreadImage::instance().layout().whole;
  const Word begin = (pointer_.address() + whole.begin) / pageSize() * pageSize();
  const Word end = (pointer_.address() + whole.end + pageSize() - 1) / pageSize() * pageSize();
  return {std::bit_cast<std::byte*>(begin), end - begin};
}

void ThreadContext::makeWritable() const noexcept {
  if (!protect(pages(), PROT_READ | PROT_WRITE))
    fatal("cannot bring back the thread-local storage of a hibernating virtual thread");
}

WEFT_UNSANITIZED bool ThreadContext::save() noexcept {
  const ThreadImage& image = ThreadImage::instance();
  const Layout& layout = image.layout();
  const auto forEachChange = [&](auto visit) {
    for (Offset at = layout.descriptor.begin; at < layout.descriptor.end; at += wordSize) {
      const bool rebuilt = at == layout.dtv || at == layout.listNode ||
                           at == layout.listNode + wordSize || at == image.probe().stackBottom ||
                           at == image.probe().stackSize;
      const Word word = peek(pointer_.at(at));
      if (!rebuilt && word != image.initialWord(pointer_, at)) visit(Saved::Changed{at, word});
    }
  };
  std::uint32_t count = 0;
  forEachChange([&](Saved::Changed) { ++count; });
  void* memory = std::malloc(sizeof(Saved) + count * sizeof(Saved::Changed));
  if (!memory) return false;
  const ThreadHead& head = pointer_.copyOf(weftThread);
  saved_.reset(::new (memory) Saved{head.fiber, head.carrier, head.toOsThread, head.criticalDepth,
                                    pointer_.copyOf(errno), count});
  Saved::Changed* next = saved_->changes().data();
  forEachChange([&](Saved::Changed change) { *next++ = change; });
  return true;
}

// Another thread may write one of the variables at any moment, and so they are looked at again once
// that would fault. The lock keeps `dlopen` away while the context might yet be linked again.
WEFT_UNSANITIZED bool ThreadContext::putAway() noexcept {
  const ThreadImage& image = ThreadImage::instance();
  const auto inUse = [](const DtvEntry& entry) { return peek(entry.allocation) != nullptr; };
  void* const notice = pointer_.copyOf(weftThread).exitNotice;
  if (pointer_.at<void*>(destructorListOffset()) != notice ||
      std::ranges::any_of(lateBlocks(pointer_, SIZE_MAX), inUse)) {
    return false;
  }
  {
    const ThreadListLock held(image.layout());
    if (!image.hasInitialVariables(pointer_, held) || !protect(pages(), PROT_READ)) return false;
    if (!image.hasInitialVariables(pointer_, held) || !save()) {
      makeWritable();
      return false;
    }
    held.unlink(pointer_);
  }
  std::free(notice);
  std::free(image.layout().dtvAllocation(pointer_));
  return true;
}

WEFT_UNSANITIZED void ThreadContext::keep() noexcept {
  const ThreadImage& image = ThreadImage::instance();
  makeWritable();
  saved_.reset();
  pointer_.at<void*>(destructorListOffset()) = nullptr;
  DtvEntry* dtv = image.makeDtv(pointer_);
  pointer_.at<DtvEntry*>(image.layout().dtv) = dtv;
  if (!dtv || !plantExitNotice(pointer_))
    fatal("out of memory while a virtual thread tried to hibernate");
  const ThreadListLock held(image.layout());
  image.copyLateModules(pointer_, held);
  held.link(pointer_);
}

// Other threads must never see the context half built. So its pages are moved aside, filled and
// moved back in one step, and meanwhile any touch faults and waits for this. Fresh pages would do
// as well, but the kernel would never merge their mapping with the slab's.
WEFT_UNSANITIZED void ThreadContext::bringBack(std::span<std::byte> stack) noexcept {
  constexpr auto refused = "cannot bring back the stack of a hibernating virtual thread";
  const ThreadImage& image = ThreadImage::instance();
  const std::span<std::byte> own = pages();
  if (!protect(own, PROT_NONE) ||
      systemCall(SYS_madvise, stack.data(), stack.size(), madviseGuardRemove) != 0)
    fatal(refused);
  const long aside = systemCall(SYS_mremap, own.data(), own.size(), own.size(),
                                MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0);
  if (aside < 0 || !protect({std::bit_cast<std::byte*>(aside), own.size()}, PROT_READ | PROT_WRITE))
    fatal(refused);

  const ThreadPointer place(static_cast<Word>(aside - pointer_.offsetOf(own.data())));
  if (!build(place, stack)) fatal(refused);
  for (const Saved::Changed& change : saved_->changes()) place.at(change.offset) = change.value;
  ThreadHead& head = place.copyOf(weftThread);
  head.fiber = saved_->fiber;
  head.carrier = saved_->carrier;
  head.toOsThread = saved_->toOsThread;
  head.criticalDepth = saved_->criticalDepth;
  place.copyOf(errno) = saved_->errorNumber;
  saved_.reset();

  const ThreadListLock held(image.layout());
  image.copyLateModules(place, held);
  if (systemCall(SYS_mremap, aside, own.size(), own.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                 own.data()) < 0)
    fatal(refused);
  held.link(pointer_);
}

}  // namespace weft::detail::glibc
