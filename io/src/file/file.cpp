#include <fcntl.h>

#include <weft/file.hpp>

#include "file_access.hpp"
#include "io/src/base/shared_descriptor.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft {

using namespace detail;

struct detail::OpenFile {
  OpenFile(Descriptor opened, std::string name, int openFlags, FileKind fileKind) noexcept
      : descriptor(std::move(opened)), path(std::move(name)), flags(openFlags), kind(fileKind) {}

  SharedDescriptor descriptor;
  std::string path;
  int flags;
  FileKind kind;
};

namespace {

int flagsFor(OpenMode mode) noexcept {
  switch (mode) {
    case OpenMode::read:
      break;
    case OpenMode::update:
      return O_RDWR;
    case OpenMode::create:
      return O_RDWR | O_CREAT;
    case OpenMode::replace:
      return O_RDWR | O_CREAT | O_TRUNC;
    case OpenMode::createNew:
      return O_RDWR | O_CREAT | O_EXCL;
  }
  return O_RDONLY;
}

std::string nameOf(const std::shared_ptr<OpenFile>& file) {
  return file ? '"' + file->path + '"' : "a file that is not open";
}

// Returns `call(file)`, or zero with an error. Throws `Cancelled`.
template <class Call>
std::size_t callOn(const std::shared_ptr<OpenFile>& file, std::error_code& error, Call call) {
  Parker::enterWait();
  auto onOpen = [&](int own) { return call(SeekableFile{own, file->flags, file->kind}); };
  const long result = file ? file->descriptor.use(onOpen) : -EBADF;
  error = errorOfWait(result);
  return error ? 0 : static_cast<std::size_t>(result);
}

// Adds to `done` until all is moved, the file ends or it fails.
void transferAt(const std::shared_ptr<OpenFile>& file, Direction direction, std::uint64_t offset,
                std::span<const char> bytes, Deadline deadline, std::error_code& error,
                std::size_t& done) {
  for (std::size_t count = 1; count != 0;) {
    count = callOn(file, error, [&](const SeekableFile& open) -> long {
      if (offset > INT64_MAX - bytes.size()) return -EINVAL;
      const iovec rest{const_cast<char*>(bytes.data() + done), bytes.size() - done};
      return open.transfer(direction, {&rest, 1}, static_cast<off_t>(offset + done), 0, deadline);
    });
    if ((done += count) == bytes.size()) return;
  }
}

}  // namespace

File& File::operator=(File&& other) noexcept {
  if (this != &other) {
    close();
    file_ = std::move(other.file_);
  }
  return *this;
}

File File::open(std::string_view path, OpenMode mode, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  std::string name(path);
  const int flags = flagsFor(mode) | O_CLOEXEC | O_NOCTTY;
  Descriptor opened(
      name.find('\0') != std::string::npos
          ? -EINVAL
          : openFile(AT_FDCWD, name.c_str(), flags, 0666, IfFifo::dontWait, deadline));
  File file;
  if ((error = errorOfWait(opened.get()))) return file;
  const std::optional<FileKind> kind = FileKind::of(opened.get());
  if (!kind || !kind->seekable()) {
    error = kind && kind->type == S_IFDIR ? errorOf(-EISDIR) : IoError::notARegularFile;
    return file;
  }
  file.file_ = std::make_shared<OpenFile>(std::move(opened), std::move(name), flags, *kind);
  return file;
}

File File::open(std::string_view path, OpenMode mode, Deadline deadline) {
  std::error_code error;
  File file = open(path, mode, deadline, error);
  if (error) fail(error, "open \"", path, "\"");
  return file;
}

std::size_t File::readAt(std::uint64_t offset, ReadBuffer buffer, Deadline deadline,
                         std::error_code& error) {
  std::size_t done = 0;
  transferAt(std::shared_ptr(file_), Direction::read, offset, buffer, deadline, error, done);
  return done;
}

std::size_t File::readAt(std::uint64_t offset, ReadBuffer buffer, Deadline deadline) {
  const auto own = file_;
  std::error_code error;
  const std::size_t done = readAt(offset, buffer, deadline, error);
  if (error) fail(error, "read ", nameOf(own), " at ", std::to_string(offset));
  return done;
}

std::size_t File::writeAt(std::uint64_t offset, std::string_view data, Deadline deadline,
                          std::error_code& error) {
  std::size_t done = 0;
  try {
    transferAt(std::shared_ptr(file_), Direction::write, offset, data, deadline, error, done);
  } catch (const Cancelled& cancelled) {
    throw WriteCancelled(cancelled.reason(), done);
  }
  if (!error && done < data.size()) error = errorOf(-EIO);
  return done;
}

std::size_t File::writeAt(std::uint64_t offset, std::string_view data, Deadline deadline) {
  const auto own = file_;
  std::error_code error;
  const std::size_t done = writeAt(offset, data, deadline, error);
  if (!error) return done;
  throw WriteError(error,
                   "weft: write " + nameOf(own) + " at " + std::to_string(offset) + " after " +
                       std::to_string(done) + " of " + std::to_string(data.size()) + " bytes",
                   done);
}

void File::sync(Deadline deadline, std::error_code& error) {
  callOn(std::shared_ptr(file_), error, [deadline](const SeekableFile& open) {
    return FileCall::sync(open.descriptor, false).offload(deadline);
  });
}

void File::sync(Deadline deadline) {
  const auto own = file_;
  std::error_code error;
  sync(deadline, error);
  if (error) fail(error, "sync ", nameOf(own));
}

FileStatus File::stat(Deadline deadline, std::error_code& error) {
  struct statx status {};
  callOn(std::shared_ptr(file_), error,
         [&](const SeekableFile& open) { return open.status(status, deadline); });
  const auto modified = std::chrono::seconds(status.stx_mtime.tv_sec) +
                        std::chrono::nanoseconds(status.stx_mtime.tv_nsec);
  return {status.stx_size, std::chrono::system_clock::time_point(modified),
          status.stx_mode & 07777U};
}

FileStatus File::stat(Deadline deadline) {
  const auto own = file_;
  std::error_code error;
  const FileStatus status = stat(deadline, error);
  if (error) fail(error, "stat ", nameOf(own));
  return status;
}

void File::close() noexcept {
  if (file_) file_->descriptor.close();
}

int File::nativeHandle() const noexcept { return file_ ? file_->descriptor.number() : -1; }

}  // namespace weft
