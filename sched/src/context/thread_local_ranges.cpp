#include "thread_local_ranges.hpp"

#include <link.h>

#include <algorithm>

#include "live_words.hpp"
#include "sched/src/base/opaque.hpp"

namespace weft::detail {
namespace {

// Searching this much takes about 20 µs. A deeper fiber stays where it is.
constexpr std::size_t deepestSearch = std::size_t{256} << 10;

// An entry of glibc's DTV. Entry -1 holds the number of modules, entry 0 a generation that changes
// when the thread learns of a new library, and entry n the address of module n's block.
struct DtvEntry {
  std::uintptr_t value;
  void* allocation;
};

const DtvEntry* currentDtv() noexcept {
  const DtvEntry* table = nullptr;
#if defined(__x86_64__)
  asm volatile("mov %%fs:8, %0" : "=r"(table) : : "memory");
#else
  asm volatile("mrs %0, tpidr_el0; ldr %0, [%0]" : "=r"(table) : : "memory");
#endif
  return table;
}

std::size_t blockSize(const dl_phdr_info& module) noexcept {
  for (const auto& header : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (header.p_type == PT_TLS) return header.p_memsz;
  }
  return 0;
}

}  // namespace

void ThreadLocalRanges::attach(const void* begin, const void* end) noexcept {
  fixed_ = {reinterpret_cast<std::uintptr_t>(begin), reinterpret_cast<std::uintptr_t>(end) - 1};
  askLoader();
}

WEFT_OPAQUE WEFT_UNSANITIZED std::uintptr_t ThreadLocalRanges::tableFingerprint() const noexcept {
  const DtvEntry* table = currentDtv();
  std::uintptr_t sum = table[0].value;
  for (auto id = firstUntouchedModule_; id < endUntouchedModule_ && id <= table[-1].value; ++id) {
    sum += table[id].value;
  }
  return sum;
}

[[gnu::noinline]] void ThreadLocalRanges::askLoader() noexcept {
  const std::lock_guard held(lock_);
  // Readers that skip the lock must never see a count of zero in passing, so start from one.
  if (lateCount_.load() > 0) lateCount_.store(1);
  late_[0] = fixed_;
  firstUntouchedModule_ = SIZE_MAX;
  endUntouchedModule_ = 0;

  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* data) {
        auto& self = *static_cast<ThreadLocalRanges*>(data);
        const std::size_t id = module->dlpi_tls_modid;
        const auto block = reinterpret_cast<std::uintptr_t>(module->dlpi_tls_data);
        if (id == 0) return 0;
        if (block == 0) {
          self.firstUntouchedModule_ = std::min(self.firstUntouchedModule_, id);
          self.endUntouchedModule_ = std::max(self.endUntouchedModule_, id + 1);
        } else if (block < self.fixed_.first || block > self.fixed_.last) {
          self.addLate({block, block + blockSize(*module)});
        }
        return 0;
      },
      this);
  fingerprint_ = tableFingerprint();
}

void ThreadLocalRanges::addLate(Range range) noexcept {
  const std::size_t count = lateCount_.load();
  if (count < late_.size()) {
    late_[count] = range;
    lateCount_.store(count + 1);
  } else {
    Range& wide = late_.back();  // Too wide a range only keeps more fibers back.
    wide = {std::min(wide.first, range.first), std::max(wide.last, range.last)};
  }
}

bool ThreadLocalRanges::mayBeHeldBy(const Context& context, std::span<std::byte> stack) noexcept {
  // A fiber that parked inside some other coroutine has its stack pointer elsewhere.
  const auto depth = reinterpret_cast<std::uintptr_t>(stack.data() + stack.size()) -
                     reinterpret_cast<std::uintptr_t>(context.stackPointer);
  if (depth > std::min(stack.size(), deepestSearch)) return true;

  auto held = [&](Range range) {
    return anyLiveWord(context, stack, [range](std::uintptr_t word) {
      return word - range.first <= range.last - range.first;
    });
  };
  if (held(fixed_)) return true;
  if (lateCount_.load() == 0) return false;

  const std::lock_guard locked(lock_);
  return std::any_of(late_.begin(), late_.begin() + lateCount_.load(), held);
}

}  // namespace weft::detail
