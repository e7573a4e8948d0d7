#include "hooks_api.hpp"

#include "io/src/driver/poller.hpp"
#include "sched/src/scheduler/core.hpp"

namespace weft::detail {

std::optional<long> tryAccept(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept {
  const CriticalSection onOneCarrier;
  if (Core::current()->isSpare()) return std::nullopt;
  return Poller::ofCaller().acceptRing().tryAccept(listener, peer, size, flags);
}

}  // namespace weft::detail
