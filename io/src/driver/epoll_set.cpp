#include "epoll_set.hpp"

#include <cerrno>

#include "sched/src/base/fatal.hpp"

namespace weft::detail {

std::span<epoll_event> EpollSet::collect(std::span<epoll_event> buffer, Wait wait) const noexcept {
  const long count = systemCall(SYS_epoll_pwait, descriptor(), buffer.data(), buffer.size(), wait);
  if (count == -EINTR) return {};
  if (count < 0) fatal("epoll_wait failed; has the program closed one of Weft's descriptors?");
  return buffer.first(static_cast<std::size_t>(count));
}

}  // namespace weft::detail
