#include "file_access.hpp"

#include <fcntl.h>
#include <linux/openat2.h>

#include <atomic>
#include <concepts>
#include <string_view>

#include "io/src/base/descriptor.hpp"
#include "io/src/base/pieces.hpp"
#include "sched/src/base/valgrind.hpp"
#include "sched/src/blocking/long_wait.hpp"
#include "slow_files.hpp"

namespace weft::detail {
namespace {

// The most that one read or write moves.
constexpr std::size_t maxTransfer = 0x7ffff000;

// Only a call that another thread makes can be taken back when its time is up.
bool mustEndInTime(Deadline deadline) noexcept {
  const CancelState& state = Parker::current().cancelState();
  return !deadline.never() || (state.hasTimeLimit() && !state.shielded());
}

bool shouldOffload(FileKey file, Deadline deadline) noexcept {
  return mustEndInTime(deadline) || isSlow(file);
}

// `keyOf()` gives the file's key, and is called only if the call has waited.
long callAndTime(const FileCall& call, std::invocable auto keyOf) noexcept {
  if (!Parker::ofCurrentFiber()) return call.callDirectly();
  const CallTimer timer;
  const long result = call.callDirectly();
  if (const auto wait = timer.waited(); wait && result != -EFAULT) markSlow(keyOf(), *wait);
  return result;
}

long callAndTime(const FileCall& call, FileKey file) noexcept {
  return callAndTime(call, [file] { return file; });
}

// An open has no file yet, so its time counts against the folder, as the caller has spelled it.
FileKey folderOf(int directory, std::string_view path) noexcept {
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  return FileKey{std::hash<std::string_view>()(folder) + static_cast<unsigned>(directory)};
}

// An open fails with EFAULT for a bad pointer, so the kernel must read the path before Weft does.
// `openat2` copies the path, and then fails before it looks anything up. It needs Linux 5.6, and
// Valgrind may warn that it does not know it.
bool isReadable(const char* path) noexcept {
  const open_how how{.flags = O_PATH, .mode = 0, .resolve = RESOLVE_BENEATH};
  if (!path) return false;
  long result = valgrind::running() ? -ENOSYS : systemCall(SYS_openat2, -1, path, &how, sizeof how);
  if (result == -ENOSYS) result = systemCall(SYS_faccessat, AT_FDCWD, path, F_OK);
  return result != -EFAULT;
}

// Whether the latest open with O_CREAT found its file there. Only a guess at the next, so relaxed.
constinit std::atomic<bool> createsFindFiles{false};

void noteCreate(bool foundFile) noexcept {
  if (createsFindFiles.load(std::memory_order_relaxed) != foundFile)
    createsFindFiles.store(foundFile, std::memory_order_relaxed);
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

// A ring goes on with a write that has stopped short, as at a full disk. When that fails it reports
// the bytes that it has written, but leaves the position where it was.
class AppendedRange final : public Epilogue {
 public:
  AppendedRange(const SeekableFile& file, std::size_t wanted) noexcept
      : file_(file), size_(static_cast<long>(std::min(wanted, maxTransfer))) {}

  void run(long result) noexcept override {
    if (result > 0 && result < size_) systemCall(SYS_lseek, file_.descriptor, 0, SEEK_END);
    if (file_.epilogue) file_.epilogue->run(result);
  }

 private:
  const SeekableFile& file_;
  long size_;
};

// Returns -EAGAIN unless the caches have all of it, or -EOPNOTSUPP if the file system cannot tell.
// The position is then as it was.
long readFromCaches(const SeekableFile& file, std::span<const iovec> pieces, off_t offset,
                    int flags) noexcept {
  Pieces rest(pieces);
  while (!rest.done()) {
    const auto moved = static_cast<off_t>(rest.moved());
    auto callWith = [&](int more) {
      return FileCall::transfer(Direction::read, file.descriptor, rest.next(),
                                offset == -1 ? -1 : offset + moved, flags | more);
    };
    long result = callWith(RWF_NOWAIT).callDirectly();
    // Linux 5.9 and 5.10 may give zero before the end of the file, so only a plain read can tell.
    if (result == 0) result = callAndTime(callWith(0), file.kind.key);
    if (result == -EAGAIN || result == -EOPNOTSUPP) {
      if (offset == -1 && moved != 0) systemCall(SYS_lseek, file.descriptor, -moved, SEEK_CUR);
      return result;
    }
    if (result <= 0) return rest.movedOr(result);
    rest.advance(result);
  }
  return rest.movedOr(0);
}

}  // namespace

long openFile(int directory, const char* path, int flags, mode_t mode, IfFifo ifFifo,
              Deadline deadline, bool* regular) noexcept {
  const FileCall call = FileCall::open(directory, path, flags, mode);
  const FileCall callWithoutWaiting = FileCall::open(directory, path, flags | O_NONBLOCK, mode);
  // What /proc/thread-self means depends on the thread that asks.
  auto needsThisThread = [path] {
    return std::string_view(path).starts_with("/proc/thread-self/");
  };
  auto folder = [=] { return folderOf(directory, path); };
  // Otherwise the first call is made here whatever the path is, and tells whether it is readable.
  const bool mayOffload = mustEndInTime(deadline) || anyIsSlow();
  if (mayOffload && (!isReadable(path) || needsThisThread())) return call.callDirectly();
  const bool offloads = mayOffload && shouldOffload(folder(), deadline);

  // A new file is no FIFO and has no lease, and looking for it first would take the folder's lock.
  if ((flags & O_CREAT) && !offloads && !createsFindFiles.load(std::memory_order_relaxed)) {
    const long made = callAndTime(FileCall::open(directory, path, flags | O_EXCL, mode), folder);
    if (made >= 0 || (flags & O_EXCL)) return made;
  }

  struct statx status {};
  const int lookUp = AT_STATX_DONT_SYNC | (flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
  const FileCall askType = FileCall::status(directory, path, lookUp, STATX_TYPE, status);
  const long found = offloads ? askType.offload(deadline) : callAndTime(askType, folder);
  if (found == -ETIMEDOUT || found == -ECANCELED) return found;
  if (found == -EFAULT || needsThisThread()) return call.callDirectly();
  const mode_t type = found == 0 ? status.stx_mode & S_IFMT : 0;
  if (flags & O_CREAT) noteCreate(found == 0);
  if (regular) *regular = type == S_IFREG;

  const bool mayWait = !(flags & (O_NONBLOCK | O_PATH));
  if (type == S_IFIFO && mayWait) {
    if (ifFifo == IfFifo::dontWait) return callWithoutWaiting.callDirectly();
    // It waits for the other end, and so must not take one of the kernel's few workers.
    return callThatMayWaitLong([&] { return call.callDirectly(); });
  }
  if (mustEndInTime(deadline) || (anyIsSlow() && isSlow(folder()))) return call.offload(deadline);
  if (type != S_IFREG || !mayWait) return callAndTime(call, folder);
  const long result = callAndTime(callWithoutWaiting, folder);
  if (result >= 0) systemCall(SYS_fcntl, result, F_SETFL, flags);
  return result == -EAGAIN ? call.offload(deadline) : result;  // Another process has a lease.
}

long SeekableFile::transfer(Direction direction, std::span<const iovec> pieces, off_t offset,
                            int flags, Deadline deadline) const noexcept {
  auto callAt = [&](off_t at) {
    return FileCall::transfer(direction, descriptor, pieces, at, flags);
  };
  const bool reads = direction == Direction::read;
  const bool wrongMode = (statusFlags & O_ACCMODE) == (reads ? O_WRONLY : O_RDONLY);
  if ((flags & RWF_NOWAIT) || wrongMode) return callAt(offset).callDirectly();

  bool takesLong = true;
  if (!reads) {
    takesLong = !buffersWrites() || (flags & (RWF_SYNC | RWF_DSYNC)) ||
                Pieces::sizeOf(pieces) > maxWriteOnCarrier;
  } else if (!(statusFlags & O_DIRECT)) {  // RWF_NOWAIT does not stop O_DIRECT from waiting.
    const long result = readFromCaches(*this, pieces, offset, flags);
    if (result != -EAGAIN && result != -EOPNOTSUPP) return result;
    takesLong = result == -EAGAIN;
  }
  if (!takesLong) {
    // Claiming a range of a generated file would generate it anew, and so tear its text.
    if (offset == -1 && !kind.stored) return callAndTime(callAt(offset), kind.key);
    if (!shouldOffload(kind.key, deadline)) return callAndTime(callAt(offset), kind.key);
  }

  const bool appends = !reads && ((statusFlags & O_APPEND) || (flags & RWF_APPEND));
  if (offset != -1) return callAt(offset).offload(deadline, epilogue);
  if (appends) {
    AppendedRange range(*this, Pieces::sizeOf(pieces));
    return callAt(offset).offload(deadline, &range);
  }
  ClaimedRange range(*this, Pieces::sizeOf(pieces));
  return callAt(range.offset()).offload(deadline, &range);
}

long SeekableFile::status(struct statx& status, Deadline deadline) const noexcept {
  const FileCall call = FileCall::status(descriptor, "", AT_EMPTY_PATH, STATX_BASIC_STATS, status);
  return shouldOffload(kind.key, deadline) ? call.offload(deadline) : callAndTime(call, kind.key);
}

bool SeekableFile::buffersWrites() const noexcept {
  return !(statusFlags & (O_DIRECT | O_SYNC | O_DSYNC));
}

}  // namespace weft::detail
