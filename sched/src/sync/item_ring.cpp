#include <algorithm>
#include <bit>
#include <weft/detail/channel_core.hpp>

#include "sched/src/heap/heap_surplus.hpp"

namespace weft::detail {
namespace {

// A ring of up to this size never shrinks, so a channel in everyday use allocates nothing.
constexpr std::size_t maxRingBytesKept = std::size_t{64} << 10;

std::size_t slotsKept(const ItemType& type) noexcept {
  return std::max<std::size_t>(2, std::bit_floor(maxRingBytesKept / type.size));
}

}  // namespace

ItemRing::~ItemRing() {
  for (std::size_t i = 0; i < size_; ++i) type_.destroy(at(i));
  ::operator delete(slots_, type_.alignment);
  if (slotCount_ * type_.size > maxRingBytesKept) heap_surplus::noteFreed(slotCount_ * type_.size);
}

void* ItemRing::at(std::size_t position) const noexcept {
  return slots_ + ((first_ + position) & (slotCount_ - 1)) * type_.size;
}

void ItemRing::push(void* item) {
  if (size_ == slotCount_) grow();
  type_.moveToSlot(at(size_), item);
  ++size_;
}

void ItemRing::popInto(void* optional) {
  type_.moveToOptional(optional, at(0));
  type_.destroy(at(0));
  ++first_;
  if (--size_ < shrinkBelow_) [[unlikely]]
    shrink();
}

[[gnu::noinline]] void ItemRing::grow() { resize(std::max<std::size_t>(1, 2 * slotCount_)); }

[[gnu::noinline]] void ItemRing::shrink() {
  try {
    resize(std::max(slotsKept(type_), std::bit_ceil(2 * size_)));
  } catch (...) {  // The receive has its item, and the ring is as it was.
    shrinkBelow_ = (shrinkBelow_ + 1) / 2;
  }
}

void ItemRing::resize(std::size_t slotCount) {
  const std::size_t bytes = slotCount * type_.size;
  ItemRing other(type_);
  other.slots_ = static_cast<std::byte*>(::operator new(bytes, type_.alignment));
  other.slotCount_ = slotCount;
  if (bytes > maxRingBytesKept) heap_surplus::noteAllocated(bytes);
  for (; other.size_ < size_; ++other.size_) type_.relocate(other.at(other.size_), at(other.size_));
  std::swap(slots_, other.slots_);
  std::swap(slotCount_, other.slotCount_);
  std::swap(first_, other.first_);

  // Where a failed relocation would spoil items, the ring shrinks only once it is empty.
  const std::size_t fewItems = type_.relocatesSafely ? std::max<std::size_t>(1, slotCount / 8) : 1;
  shrinkBelow_ = slotCount > slotsKept(type_) ? fewItems : 0;
}

}  // namespace weft::detail
