#include "file_access.hpp"

#include <fcntl.h>
#include <linux/openat2.h>

#include <string_view>

#include "io/src/base/descriptor.hpp"
#include "io/src/base/pieces.hpp"
#include "sched/src/blocking/long_wait.hpp"

namespace weft::detail {
namespace {

// The most that one read or write moves.
constexpr std::size_t maxTransfer = 0x7ffff000;

long openIfUnleased(int directory, const char* path, int flags) noexcept {
  const long result = FileCall::open(directory, path, flags | O_NONBLOCK, 0).callDirectly();
  if (result >= 0 && !(flags & O_NONBLOCK)) systemCall(SYS_fcntl, result, F_SETFL, flags);
  return result;
}

// A ring reads the file's position when a request starts and writes it back at the end, with no
// lock between, so a write by another thread or process meanwhile would be overwritten. Instead the
// range is claimed by moving the position first, and what was not used is given back.
class ClaimedRange final : public Epilogue {
 public:
  ClaimedRange(const SeekableFile& file, std::size_t wanted) noexcept
      : file_(file),
        size_(static_cast<long>(std::min(wanted, maxTransfer))),
        end_(systemCall(SYS_lseek, file.descriptor, size_, SEEK_CUR)) {}

  // A stream behind FUSE has no position.
  [[nodiscard]] off_t offset() const noexcept { return end_ >= size_ ? end_ - size_ : -1; }

  void run(long result) noexcept override {
    const long unused = size_ - std::max(result, 0L);
    if (offset() >= 0 && unused != 0) systemCall(SYS_lseek, file_.descriptor, -unused, SEEK_CUR);
    if (file_.epilogue) file_.epilogue->run(result);
  }

 private:
  const SeekableFile& file_;
  long size_;
  long end_;
};

// Empty unless the caches have all of it, and the position is then as it was.
std::optional<long> readFromCaches(int descriptor, std::span<const iovec> pieces, off_t offset,
                                   int flags) noexcept {
  Pieces rest(pieces);
  while (!rest.done()) {
    const auto moved = static_cast<off_t>(rest.moved());
    const long result = FileCall::transfer(Direction::read, descriptor, rest.next(),
                                           offset == -1 ? -1 : offset + moved, flags | RWF_NOWAIT)
                            .callDirectly();
    if (result == -EAGAIN || result == -EOPNOTSUPP) {
      if (offset == -1 && moved != 0) systemCall(SYS_lseek, descriptor, -moved, SEEK_CUR);
      return std::nullopt;
    }
    if (result <= 0) return rest.movedOr(result);
    rest.advance(result);
  }
  return rest.movedOr(0);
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
    if (ifFifo == IfFifo::wait) return onProcfs ? call.callDirectly() : call.offload(deadline);
    const long result = FileCall::open(directory, path, flags | O_NONBLOCK, mode).offload(deadline);
    if (result >= 0) systemCall(SYS_fcntl, result, F_SETFL, flags);
    return result == -EAGAIN ? call.offload(deadline)
                             : result;  // It has a lease, so it is no FIFO.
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
  auto callAt = [&](off_t at) {
    return FileCall::transfer(direction, descriptor, pieces, at, flags);
  };
  const bool reads = direction == Direction::read;
  const bool wrongMode = (statusFlags & O_ACCMODE) == (reads ? O_WRONLY : O_RDONLY);
  if (storage == Storage::memory || (flags & RWF_NOWAIT) || wrongMode)
    return callAt(offset).callDirectly();
  // A write in two parts would not be atomic, and RWF_NOWAIT does not stop O_DIRECT from waiting.
  if (reads && !(statusFlags & O_DIRECT)) {
    if (const auto result = readFromCaches(descriptor, pieces, offset, flags)) return *result;
  }
  const bool appends = !reads && ((statusFlags & O_APPEND) || (flags & RWF_APPEND));
  if (offset != -1 || appends) return callAt(offset).offload(deadline, epilogue);
  ClaimedRange range(*this, Pieces::sizeOf(pieces));
  return callAt(range.offset()).offload(deadline, &range);
}

long SeekableFile::sync(bool dataOnly, Deadline deadline) const noexcept {
  const FileCall call = FileCall::sync(descriptor, dataOnly);
  return storage == Storage::memory ? call.callDirectly() : call.offload(deadline, epilogue);
}

}  // namespace weft::detail
