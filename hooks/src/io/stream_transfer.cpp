// RWF_NOWAIT is to these what MSG_DONTWAIT is to a socket, but terminals, named pipes and on older
// kernels all pipes refuse it. Their calls go to a pool thread once they are ready.

#include "stream_transfer.hpp"

#include <asm/termbits.h>
#include <sys/ioctl.h>

#include <climits>
#include <cstring>

#include "blocked_call.hpp"
#include "io/internal/hooks_api.hpp"
#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

// A terminal can be set to return nothing, at once or after a while, and is then not ready.
bool readMayReturnNothing(int descriptor) noexcept {
  termios settings{};
  return systemCall(SYS_ioctl, descriptor, TCGETS, &settings) == 0 &&
         !(settings.c_lflag & ICANON) && settings.c_cc[VMIN] == 0;
}

// Adding one, or adding to zero, cannot overflow a counter that has room.
bool eventFitsNow(int descriptor, std::span<const iovec> pieces) noexcept {
  const std::uint32_t state = eventsNow(descriptor, POLLIN | POLLOUT);
  const std::uint64_t one = 1;
  return state == POLLOUT || ((state & POLLOUT) && pieces.front().iov_len == sizeof one &&
                              std::memcmp(pieces.front().iov_base, &one, sizeof one) == 0);
}

long transferWithoutFlag(Direction direction, int descriptor, mode_t type, Pieces& pieces,
                         BlockedCall& blocked) noexcept {
  std::span<const iovec> part = pieces.next();
  auto call = [&] { return FileCall::transfer(direction, descriptor, part, -1).callDirectly(); };
  if (!blocked.blocks()) return call();
  if (direction == Direction::write) {
    if (type == 0 && eventFitsNow(descriptor, part)) return call();
    if (type != S_IFIFO) return blocked.handOver(call);
    // A pipe that is ready takes this much, so the pool thread is not kept.
    if (Pieces::sizeOf(part) > PIPE_BUF) part = pieces.firstBytes(PIPE_BUF);
    const long result = blocked.handOver([&] { return withoutWriteSignals(call); });
    if (result == -EPIPE) raise(SIGPIPE);
    return result;
  }
  // This also ends at once on a named pipe that has yet to see a writer, which is not ready. On a
  // descriptor that can write, it would write.
  if (type == S_IFIFO && (systemCall(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    const long result =
        systemCall(SYS_vmsplice, descriptor, part.data(), part.size(), SPLICE_F_NONBLOCK);
    if (result >= 0 || result == -EAGAIN) return result;
  }
  return readMayReturnNothing(descriptor) ? blocked.callOnPool(call) : blocked.handOver(call);
}

}  // namespace

long transferOnStream(Direction direction, int descriptor, mode_t type,
                      std::span<const iovec> all) noexcept {
  std::optional<BlockedCall> blocked;
  for (Pieces pieces(all);;) {
    long result =
        FileCall::transfer(direction, descriptor, pieces.next(), -1, RWF_NOWAIT).callDirectly();
    if (!blocked && (result == -EAGAIN || result == -EOPNOTSUPP)) {
      blocked.emplace(descriptor, direction, BlockedCall::Kind::other);
    }
    if (result == -EOPNOTSUPP) {
      result = transferWithoutFlag(direction, descriptor, type, pieces, *blocked);
    }
    if (result == -EAGAIN) {
      if (const long failed = blocked->wait()) return pieces.movedOr(failed);
      continue;
    }
    if (result <= 0) return pieces.movedOr(result);
    pieces.advance(result);
    // Only a pipe's write stops short for want of room.
    if (direction == Direction::read || type != S_IFIFO || pieces.done()) {
      return pieces.movedOr(0);
    }
  }
}

}  // namespace weft::hooks
