// A descriptor is first taken for a socket, which costs a socket nothing and others one system
// call. Only one that is remembered as a file or a pipe skips that (known_descriptors.hpp).

#include <sys/eventfd.h>

#include <climits>

#include "file_gate.hpp"
#include "hooks/src/base/hook.hpp"
#include "io/internal/hooks_api.hpp"
#include "socket_transfer.hpp"
#include "stream_transfer.hpp"

namespace weft::hooks {
namespace {

using known_descriptors::IfBusy;

constexpr off_t atPosition = -1;

// These never wait, but stop short at a signal, which may be that of preemption. With RWF_NOWAIT
// they would also do so whenever another thread wants the core.
long transferOnEndlessDevice(Direction direction, int descriptor, std::span<const iovec> all,
                             off_t offset) noexcept {
  constexpr std::size_t maxStep = std::size_t{256} << 10;  // Nothing preempts a system call.
  Pieces pieces(all);
  while (!pieces.done()) {
    const long result =
        FileCall::transfer(direction, descriptor, pieces.firstBytes(maxStep), offset)
            .callDirectly();
    if (result <= 0) return pieces.movedOr(result);
    pieces.advance(result);
    yieldIfSliceExpired();
  }
  return pieces.movedOr(0);
}

// `inUse` holds the descriptor, which is no socket. `kind` is empty if it is not open.
long transferOnKind(Direction direction, int descriptor, const std::optional<FileKind>& kind,
                    std::optional<FileInUse>& inUse, std::span<const iovec> pieces, off_t offset,
                    int flags) noexcept {
  const auto status = static_cast<int>(systemCall(SYS_fcntl, descriptor, F_GETFL));
  if (kind && kind->seekable() && !(status & O_PATH)) {
    const Uncancellable runsItsCourse;
    const SeekableFile file{descriptor, status, *kind, &*inUse};
    known_descriptors::note(file, direction);
    return file.transfer(direction, pieces, offset, flags);
  }
  if (kind && kind->endless && flags == 0) {
    return transferOnEndlessDevice(direction, descriptor, pieces, offset);
  }
  if (!kind || kind->type == S_IFDIR || offset != atPosition || (status & O_NONBLOCK) ||
      (flags & RWF_NOWAIT)) {
    return FileCall::transfer(direction, descriptor, pieces, offset, flags).callDirectly();
  }
  inUse.reset();
  if (kind->type == S_IFIFO) known_descriptors::notePipe(descriptor);
  return transferOnStream(direction, descriptor, kind->type, pieces);
}

// `onSocket()` makes the call if the descriptor is a socket, and otherwise gives -ENOTSOCK.
long transferOnAny(Direction direction, int descriptor, std::span<const iovec> pieces, off_t offset,
                   int flags, auto onSocket) noexcept {
  const bool plain = offset == atPosition && flags == 0;
  const bool isPipe = plain && known_descriptors::wasPipe(descriptor) &&
                      systemCall(SYS_fcntl, descriptor, F_GETPIPE_SZ) > 0;
  if (offset == atPosition && !isPipe) {
    if (const long result = onSocket(); result != -ENOTSOCK) return result;
  }
  std::optional<write_gate::SlowWrite> exitWaitsForIt;
  if (direction == Direction::write) exitWaitsForIt.emplace();
  if (isPipe) return transferOnStream(direction, descriptor, S_IFIFO, pieces);

  std::optional<FileInUse> inUse(descriptor);
  if (direction == Direction::write && flags == 0) {
    if (const auto result = known_descriptors::tryWrite(descriptor, pieces, offset, IfBusy::park))
      return *result;
  }
  return transferOnKind(direction, descriptor, FileKind::of(descriptor), inUse, pieces, offset,
                        flags);
}

// Whether a read that has moved `count` bytes has come to the end of the file.
bool hasReachedEnd(int descriptor, const FileKind& kind, off_t offset, long count) noexcept {
  const auto size = static_cast<long>(kind.size);
  if (kind.type != S_IFREG || !kind.stored) return false;
  return count >= size || (offset == atPosition ? systemCall(SYS_lseek, descriptor, 0, SEEK_CUR)
                                                : offset + count) >= size;
}

// RWF_NOWAIT does no harm to any kind of file. Returns nothing if the call has done nothing.
std::optional<long> tryWithoutWaiting(Direction direction, int descriptor, iovec piece,
                                      off_t offset) noexcept {
  const long count =
      FileCall::transfer(direction, descriptor, {&piece, 1}, offset, RWF_NOWAIT).callDirectly();
  return count == -EAGAIN || count == -EOPNOTSUPP ? std::nullopt : std::optional(count);
}

bool isOver(long count, iovec piece) noexcept {
  return count < 0 || static_cast<std::size_t>(count) == piece.iov_len;
}

iovec restOf(iovec piece, long count) noexcept {
  return {static_cast<char*>(piece.iov_base) + count, piece.iov_len - count};
}

// The result of a call that has moved `count` bytes, and then had `more` for the rest.
long sumOf(long count, long more) noexcept {
  return count == 0 ? more : count + std::max(more, 0L);
}

// For a descriptor that has lately been a cached file. It asks what the file is only if that
// matters to the result. Returns nothing if it has done nothing.
std::optional<long> tryCachedRead(int descriptor, iovec piece, off_t offset) noexcept {
  std::optional<FileInUse> inUse(descriptor);
  const std::optional<long> count = tryWithoutWaiting(Direction::read, descriptor, piece, offset);
  if (!count || isOver(*count, piece)) return count;

  const std::optional<FileKind> kind = FileKind::of(descriptor);
  if (!kind || !(kind->seekable() || kind->endless) ||
      hasReachedEnd(descriptor, *kind, offset, *count))
    return count;
  const iovec rest = restOf(piece, *count);
  return sumOf(*count, transferOnKind(Direction::read, descriptor, kind, inUse, {&rest, 1},
                                      offset == atPosition ? atPosition : offset + *count, 0));
}

// A loop of these spends its time in the kernel, where it cannot be preempted. It yields before the
// write, as write_gate.hpp explains.
std::optional<long> tryBufferedWrite(int descriptor, std::span<const iovec> pieces,
                                     off_t offset) noexcept {
  yieldIfSliceExpired();
  write_gate::pass();
  return known_descriptors::tryWrite(descriptor, pieces, offset, IfBusy::giveUp);
}

long transferPiece(Direction direction, int descriptor, iovec piece, off_t offset) noexcept {
  return transferOnAny(direction, descriptor, {&piece, 1}, offset, 0, [&] {
    return direction == Direction::read
               ? receiveFrom(descriptor, piece.iov_base, piece.iov_len, 0, nullptr, nullptr)
               : sendTo(descriptor, piece.iov_base, piece.iov_len, 0, nullptr, 0);
  });
}

// The same as `tryCachedRead`, for a write to what has lately been a pipe.
std::optional<long> tryPipeWrite(int descriptor, iovec piece) noexcept {
  const std::optional<long> count =
      tryWithoutWaiting(Direction::write, descriptor, piece, atPosition);
  if (!count || isOver(*count, piece)) return count;
  return sumOf(*count,
               transferPiece(Direction::write, descriptor, restOf(piece, *count), atPosition));
}

long transferOne(Direction direction, int descriptor, const void* data, size_t size,
                 off_t offset = atPosition) noexcept {
  const iovec piece{const_cast<void*>(data), size};
  std::optional<long> result;
  if (direction == Direction::read) {
    if (known_descriptors::wasCachedFile(descriptor))
      result = tryCachedRead(descriptor, piece, offset);
  } else {
    result = tryBufferedWrite(descriptor, {&piece, 1}, offset);
    if (!result && offset == atPosition && known_descriptors::wasPipe(descriptor))
      result = tryPipeWrite(descriptor, piece);
  }
  return result ? *result : transferPiece(direction, descriptor, piece, offset);
}

long transferMany(Direction direction, int descriptor, const iovec* pieces, int count,
                  off_t offset = atPosition, int flags = 0) noexcept {
  const std::span all(pieces, count);
  if (direction == Direction::write && flags == 0) {
    if (const auto result = tryBufferedWrite(descriptor, all, offset)) return *result;
  }
  return transferOnAny(direction, descriptor, all, offset, flags, [&] {
    msghdr message{nullptr, 0, const_cast<iovec*>(pieces), static_cast<size_t>(count), nullptr,
                   0,       0};
    const int noWait = flags & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    return direction == Direction::read ? receiveMessage(descriptor, &message, noWait)
                                        : sendMessage(descriptor, &message, noWait);
  });
}

// With no bytes or with bad arguments a call does not wait, and is left to libc.
bool mayWait(size_t size) noexcept { return size != 0 && size <= SSIZE_MAX; }

bool mayWait(const iovec* pieces, int count) noexcept {
  return pieces && count > 0 && count <= UIO_MAXIOV &&
         mayWait(Pieces::sizeOf({pieces, static_cast<size_t>(count)}));
}

}  // namespace

WEFT_HOOK ssize_t read(int descriptor, void* buffer, size_t size) {
  if (!mayPark(WEFT_CALLER) || !mayWait(size)) return libc().read(descriptor, buffer, size);
  return toLibc(transferOne(Direction::read, descriptor, buffer, size));
}

WEFT_HOOK ssize_t write(int descriptor, const void* data, size_t size) {
  if (!mayPark(WEFT_CALLER) || !mayWait(size)) return libc().write(descriptor, data, size);
  return toLibc(transferOne(Direction::write, descriptor, data, size));
}

WEFT_HOOK ssize_t pread(int descriptor, void* buffer, size_t size, off_t offset) {
  if (!mayPark(WEFT_CALLER) || !mayWait(size) || offset < 0) {
    return libc().pread(descriptor, buffer, size, offset);
  }
  return toLibc(transferOne(Direction::read, descriptor, buffer, size, offset));
}

WEFT_HOOK ssize_t pwrite(int descriptor, const void* data, size_t size, off_t offset) {
  if (!mayPark(WEFT_CALLER) || !mayWait(size) || offset < 0) {
    return libc().pwrite(descriptor, data, size, offset);
  }
  return toLibc(transferOne(Direction::write, descriptor, data, size, offset));
}

WEFT_HOOK ssize_t readv(int descriptor, const iovec* pieces, int count) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count)) {
    return libc().readv(descriptor, pieces, count);
  }
  return toLibc(transferMany(Direction::read, descriptor, pieces, count));
}

WEFT_HOOK ssize_t writev(int descriptor, const iovec* pieces, int count) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count)) {
    return libc().writev(descriptor, pieces, count);
  }
  return toLibc(transferMany(Direction::write, descriptor, pieces, count));
}

WEFT_HOOK ssize_t preadv(int descriptor, const iovec* pieces, int count, off_t offset) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count) || offset < 0) {
    return libc().preadv(descriptor, pieces, count, offset);
  }
  return toLibc(transferMany(Direction::read, descriptor, pieces, count, offset));
}

WEFT_HOOK ssize_t pwritev(int descriptor, const iovec* pieces, int count, off_t offset) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count) || offset < 0) {
    return libc().pwritev(descriptor, pieces, count, offset);
  }
  return toLibc(transferMany(Direction::write, descriptor, pieces, count, offset));
}

WEFT_HOOK ssize_t preadv2(int descriptor, const iovec* pieces, int count, off_t offset, int flags) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count) || offset < atPosition) {
    return libc().preadv2(descriptor, pieces, count, offset, flags);
  }
  return toLibc(transferMany(Direction::read, descriptor, pieces, count, offset, flags));
}

WEFT_HOOK ssize_t pwritev2(int descriptor, const iovec* pieces, int count, off_t offset,
                           int flags) {
  if (!mayPark(WEFT_CALLER) || !mayWait(pieces, count) || offset < atPosition) {
    return libc().pwritev2(descriptor, pieces, count, offset, flags);
  }
  return toLibc(transferMany(Direction::write, descriptor, pieces, count, offset, flags));
}

WEFT_HOOK int eventfd_read(int descriptor, eventfd_t* value) {
  return read(descriptor, value, sizeof *value) == sizeof *value ? 0 : -1;
}

WEFT_HOOK int eventfd_write(int descriptor, eventfd_t value) {
  return write(descriptor, &value, sizeof value) == sizeof value ? 0 : -1;
}

WEFT_ALIAS(pread64, pread);
WEFT_ALIAS(pwrite64, pwrite);
WEFT_ALIAS(preadv64, preadv);
WEFT_ALIAS(pwritev64, pwritev);
WEFT_ALIAS(preadv64v2, preadv2);
WEFT_ALIAS(pwritev64v2, pwritev2);

}  // namespace weft::hooks
