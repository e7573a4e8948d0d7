#include <map>
#include <memory>
#include <mutex>
#include <weft/detail/thread_label.hpp>
#include <weft/mutex.hpp>

#include "fiber.hpp"

namespace weft::detail {

const ThreadLabel& internThreadLabel(std::string_view text) {
  struct Interned {
    Mutex lock;
    std::map<std::string_view, std::unique_ptr<ThreadLabel>> byText;
  };
  static auto* const interned = new Interned;  // Threads may outlive the static destructors.
  auto made = std::make_unique<ThreadLabel>(ThreadLabel{std::string(text), true});
  const std::string_view key = made->text;
  const std::lock_guard held(interned->lock);
  return *interned->byText.try_emplace(key, std::move(made)).first->second;
}

void labelThisThread(const ThreadLabel* label) noexcept {
  if (Fiber* fiber = Fiber::current()) fiber->setSharedLabel(const_cast<ThreadLabel*>(label));
}

}  // namespace weft::detail
