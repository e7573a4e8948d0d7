#include <algorithm>
#include <weft/detail/channel_core.hpp>

namespace weft::detail {

ItemRing::~ItemRing() {
  for (std::size_t i = 0; i < size_; ++i) type_.destroy(at(i));
  ::operator delete(slots_, type_.alignment);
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
  --size_;
}

[[gnu::noinline]] void ItemRing::grow() {
  ItemRing larger(type_);
  larger.slotCount_ = std::max<std::size_t>(1, 2 * slotCount_);
  larger.slots_ =
      static_cast<std::byte*>(::operator new(larger.slotCount_* type_.size, type_.alignment));
  for (; larger.size_ < size_; ++larger.size_)
    type_.relocate(larger.at(larger.size_), at(larger.size_));
  std::swap(slots_, larger.slots_);
  std::swap(slotCount_, larger.slotCount_);
  std::swap(first_, larger.first_);
}

}  // namespace weft::detail
