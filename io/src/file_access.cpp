#include "file_access.hpp"

#include <fcntl.h>
#include <linux/openat2.h>

#include <string_view>

#include "descriptor.hpp"
#include "pieces.hpp"
#include "sched/src/long_wait.hpp"

namespace weft::detail {
namespace {

// The most that one read or write moves.
constexpr std::size_t longestTransfer = 0x7ffff000;

long openIfUnleased(int directory, const char* path, int flags) noexcept {
  const long result = FileCall::open(directory, path, flags | O_NONBLOCK, 0).callDirectly();
  if (result >= 0 && !(flags & O_NONBLOCK)) systemCall(SYS_fcntl, result, F_SETFL, flags);
  return result;
}

// A ring reads the file's position when a request starts and writes it back at the end, with no
// lock between, so a write by another thread or process meanwhile would be overwritten. Instead the
// range is claimed by moving the position first, and what was not used is given back.
long offloadAtPosition(Direction direction, int descriptor, std::span<const iovec> pieces,
                       int flags, Deadline deadline) noexcept {
  const auto size = static_cast<long>(std::min(Pieces::sizeOf(pieces), longestTransfer));
  const long end = systemCall(SYS_lseek, descriptor, size, SEEK_CUR);
  const bool claimed = end >= size;  // A stream behind FUSE has no position.
  const long result =
      FileCall::transfer(direction, descriptor, pieces, claimed ? end - size : -1, flags)
          .offload(deadline);
  const long unused = size - std::max(result, 0L);
  if (claimed && unused != 0) systemCall(SYS_lseek, descriptor, -unused, SEEK_CUR);
  return result;
}

}  // namespace

long openFile(int directory, const char* path, int flags, mode_t mode, IfFifo ifFifo,
              Deadline deadline) noexcept {
  const FileCall call = FileCall::open(directory, path, flags, mode);
  const open_how how{.flags = static_cast<unsigned>(O_PATH | O_CLOEXEC | (flags & O_NOFOLLOW)),
                     .mode = 0,
                     .resolve = RESOLVE_CACHED};
  Descriptor probe(systemCall(SYS_openat2, directory, path, &how, sizeof how));
  const int probed = probe.get();
  const std::optional<FileKind> kind = FileKind::of(probed);
  probe.close();

  const bool changes = (flags & (O_CREAT | O_TRUNC)) || (flags & O_TMPFILE) == O_TMPFILE;
  if (!kind) {
    if (probed == -EFAULT || (probed == -ENOENT && !changes)) return call.callDirectly();
    // These are never cached, and some of them depend on the thread that asks.
    const bool onProcfs = path && std::string_view(path).starts_with("/proc/");
    return onProcfs ? call.callDirectly() : call.offload(deadline);
  }
  if (kind->type == S_IFIFO && !(flags & (O_NONBLOCK | O_PATH))) {
    if (ifFifo == IfFifo::dontWait)
      return FileCall::open(directory, path, flags | O_NONBLOCK, mode).callDirectly();
    // It waits for the other end, and so must not take one of the kernel's few workers.
    return callThatMayWaitLong([&] { return call.callDirectly(); });
  }
  const bool stored = kind->type == S_IFREG || kind->type == S_IFDIR;
  if (!stored || (flags & O_PATH) || kind->storage() == Storage::memory) return call.callDirectly();
  if (kind->storage() == Storage::disk && !changes) {
    const long result = openIfUnleased(directory, path, flags);
    if (result != -EAGAIN || (flags & O_NONBLOCK)) return result;
  }
  return call.offload(deadline);
}

long SeekableFile::transfer(Direction direction, std::span<const iovec> pieces, off_t offset,
                            int flags, Deadline deadline) const noexcept {
  auto call = [&](std::span<const iovec> part, off_t at, int more) {
    return FileCall::transfer(direction, descriptor, part, at, flags | more);
  };
  auto offload = [&](std::span<const iovec> part, off_t at) {
    const bool appends =
        direction == Direction::write && ((statusFlags & O_APPEND) || (flags & RWF_APPEND));
    return at == -1 && !appends ? offloadAtPosition(direction, descriptor, part, flags, deadline)
                                : call(part, at, 0).offload(deadline);
  };
  const int wrongMode = direction == Direction::read ? O_WRONLY : O_RDONLY;
  if (storage == Storage::memory || (flags & RWF_NOWAIT) ||
      (statusFlags & O_ACCMODE) == wrongMode) {
    return call(pieces, offset, 0).callDirectly();
  }
  // A write in two parts would not be atomic, and RWF_NOWAIT does not stop O_DIRECT from waiting.
  if (direction == Direction::write || (statusFlags & O_DIRECT)) return offload(pieces, offset);

  for (Pieces rest(pieces); !rest.done();) {
    const std::span<const iovec> part = rest.next();
    const off_t at = offset == -1 ? -1 : offset + static_cast<off_t>(rest.moved());
    long result = call(part, at, RWF_NOWAIT).callDirectly();
    const bool missed = result == -EAGAIN || result == -EOPNOTSUPP;
    if (missed) result = offload(part, at);
    if (result <= 0) return rest.movedOr(result);
    const bool atEnd = missed && static_cast<std::size_t>(result) < Pieces::sizeOf(part);
    rest.advance(result);
    if (atEnd || rest.done()) return rest.movedOr(0);
  }
  return 0;
}

long SeekableFile::sync(bool dataOnly, Deadline deadline) const noexcept {
  const FileCall call = FileCall::sync(descriptor, dataOnly);
  return storage == Storage::memory ? call.callDirectly() : call.offload(deadline);
}

}  // namespace weft::detail
