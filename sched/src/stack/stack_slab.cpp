#include "stack_slab.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "sched/src/base/kernel.hpp"
#include "sched/src/base/valgrind.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t slabBytes = std::size_t{72} << 20;

std::unique_ptr<StackSlab> mapStacks(std::size_t stackSize, std::size_t count) {
  auto slab = std::make_unique<StackSlab>(count);
  const std::size_t stride = Stack::guardSize + Stack::extentFor(stackSize);
  void* mapping = mmap(nullptr, stride * count, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, stride * count, MADV_NOHUGEPAGE);

  auto* next = static_cast<std::byte*>(mapping);
  for (Stack& stack : slab->stacks) {
    stack.place(next, stackSize, static_cast<std::size_t>(&stack - slab->stacks.data()));
    stack.slab = slab.get();
    stack.valgrindId = static_cast<std::uint32_t>(valgrind::registerStack(stack.bytes()));
    next += stride;
  }
  // Touch the mapping while it is whole. Pieces that mprotect splits off then share one anon_vma,
  // without which the kernel would not merge them again when their guards move on.
  *static_cast<volatile std::byte*>(slab->stacks.front().top() - 1) = std::byte{0};
  slab->free = slab->all();
  return slab;
}

std::size_t extent(const Stack& first, const Stack& last) noexcept {
  return static_cast<std::size_t>(last.end() - first.guardBottom());
}

}  // namespace

std::unique_ptr<StackSlab> StackSlab::map(std::size_t stackSize) noexcept try {
  const auto count = std::clamp<std::size_t>(
      slabBytes / (Stack::guardSize + Stack::extentFor(stackSize)), 1, maxStacks);
  auto slab = mapStacks(stackSize, count);
  return slab ? std::move(slab) : mapStacks(stackSize, 1);
} catch (const std::bad_alloc&) {
  return nullptr;
}

StackSlab::~StackSlab() {
  for (Stack& stack : stacks) stack.thread.release();
  if (!stacks.front().bottom) return;
  for (const Stack& stack : stacks) valgrind::deregisterStack(stack.valgrindId);
  munmap(bytes().data(), bytes().size());
}

std::size_t StackSlab::residentBytes() const {
  std::vector<unsigned char> pages(bytes().size() / pageSize());
  systemCall(SYS_mincore, bytes().data(), bytes().size(), pages.data());
  // Some kernels count a guard marker as a page.
  std::size_t count = 0;
  for (const Stack& stack : stacks) {
    if (stack.guard.load() == Stack::Guard::everywhere) continue;
    const auto first = static_cast<std::size_t>(stack.bottom - bytes().data()) / pageSize();
    for (const unsigned char page :
         std::span(pages).subspan(first, stack.withContext().size() / pageSize())) {
      count += page & 1U;
    }
  }
  return count * pageSize();
}

void StackSlab::discardPages(std::uint64_t mask) noexcept {
  while (mask != 0) {
    const auto first = static_cast<std::size_t>(std::countr_zero(mask));
    const auto end = first + static_cast<std::size_t>(std::countr_one(mask >> first));
    for (std::size_t i = first; i < end; ++i) {
      stacks[i].thread.release();
      mask &= ~bitOf(stacks[i]);
    }
    madvise(stacks[first].guardBottom(), extent(stacks[first], stacks[end - 1]), MADV_DONTNEED);
  }
}

}  // namespace weft::detail
