#include "hooks_api.hpp"

#include "io/src/driver/poller.hpp"

namespace weft::detail {

std::optional<long> tryAccept(int listener, sockaddr* peer, socklen_t* size, int flags) noexcept {
  return Poller::ofCaller().batch().tryAccept(listener, peer, size, flags);
}

}  // namespace weft::detail
