#include <system_error>
#include <utility>
#include <weft/call_once.hpp>

namespace weft {

void OnceFlag::callSlow(void (*call)(void*), void* fn) {
  const std::lock_guard held(mutex_);
  if (done_.load()) return;
  if (std::exchange(calling_, true)) {
    throw std::system_error(std::make_error_code(std::errc::resource_deadlock_would_occur),
                            "weft: callOnce was called again from its own function");
  }
  try {
    call(fn);
  } catch (...) {
    calling_ = false;
    throw;
  }
}

}  // namespace weft
