#include "inheritance.hpp"

#include <stdexcept>
#include <vector>
#include <weft/cancellation.hpp>
#include <weft/inherited_local.hpp>

#include "local_values.hpp"
#include "sched/src/base/ref_count.hpp"

namespace weft::detail {

struct Inheritance::Values {
  RefCount references{1};
  std::vector<std::pair<std::uint64_t, std::shared_ptr<const void>>> entries;
};

void Inheritance::retain(Values* values) noexcept { values->references.add(); }

Inheritance& Inheritance::current() noexcept { return LocalValues::current().inheritance(); }

[[gnu::noinline]] void Inheritance::release(Values* values) noexcept {
  if (!values->references.drop()) return;
  const Uncancellable destructorsMayWait;
  delete values;
}

const void* Inheritance::find(std::uint64_t id) const noexcept {
  if (!values_) return nullptr;
  for (const auto& [key, value] : values_->entries) {
    if (key == id) return value.get();
  }
  return nullptr;
}

void Inheritance::assign(std::uint64_t id, std::shared_ptr<const void> value) {
  auto next = std::make_unique<Values>();
  if (values_) next->entries = values_->entries;
  std::erase_if(next->entries, [id](const auto& entry) { return entry.first == id; });
  if (value) next->entries.emplace_back(id, std::move(value));
  Values* old = std::exchange(values_, next->entries.empty() ? nullptr : next.release());
  if (old) release(old);
}

const void* InheritedSlot::find() const noexcept { return Inheritance::current().find(id_.load()); }

const void* InheritedSlot::require() const {
  if (const void* value = find()) return value;
  throw std::logic_error("weft: this InheritedLocal has no value on this thread");
}

void InheritedSlot::assign(std::shared_ptr<const void> value) {
  static constinit std::atomic<std::uint64_t> lastId{0};
  if (std::uint64_t none = 0; id_.load() == none) id_.compare_exchange_strong(none, ++lastId);
  Inheritance::current().assign(id_.load(), std::move(value));
}

}  // namespace weft::detail
