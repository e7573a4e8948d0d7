#pragma once

#include <chrono>
#include <cstdint>
#include <weft/stream.hpp>

namespace weft {

namespace detail {
struct OpenFile;
}

enum class OpenMode : std::uint8_t {
  read,       ///< An existing file, to read only. With the others it can be read and written.
  update,     ///< An existing file.
  create,     ///< Made if there is none, and otherwise kept as it is.
  replace,    ///< Made if there is none, and otherwise emptied.
  createNew,  ///< Made, and it is an error if there is one.
};

struct FileStatus {
  std::uint64_t size = 0;
  std::chrono::system_clock::time_point modified;
  unsigned permissions = 0;  ///< As `chmod` takes them.
};

/// A regular file, closed by its destructor. Any threads may call it at the same time.
///
/// A call parks if it is known to wait, or if it has a time limit and is not a read of cached data.
/// Any other is made on the carrier. Failures throw `std::system_error` naming the operation and
/// the path, or set `error`; both forms throw `Cancelled`. At a deadline or a cancellation, a call
/// that the kernel cannot take back is waited for and gives its own result. So one that has failed
/// for those reasons has done nothing.
class WEFT_API File {
 public:
  /// Not open: every call fails with `std::errc::bad_file_descriptor`.
  File() noexcept = default;
  File(File&&) noexcept = default;
  File& operator=(File&& other) noexcept;
  ~File() { close(); }

  /// A new file has the permissions that the umask leaves of 0666.
  static File open(std::string_view path, OpenMode mode = OpenMode::read, Deadline deadline = {});
  static File open(std::string_view path, OpenMode mode, Deadline deadline, std::error_code& error);
  static File open(std::string_view path, OpenMode mode, std::error_code& error) {
    return open(path, mode, {}, error);
  }

  /// Returns how much it has read, which is less than the buffer holds only at the end of the file.
  std::size_t readAt(std::uint64_t offset, ReadBuffer buffer, Deadline deadline = {});
  std::size_t readAt(std::uint64_t offset, ReadBuffer buffer, Deadline deadline,
                     std::error_code& error);
  std::size_t readAt(std::uint64_t offset, ReadBuffer buffer, std::error_code& error) {
    return readAt(offset, buffer, {}, error);
  }

  /// Writes all of `data`, and returns how much it has written. Throws `WriteError` and
  /// `WriteCancelled`, which tell the same.
  std::size_t writeAt(std::uint64_t offset, std::string_view data, Deadline deadline = {});
  std::size_t writeAt(std::uint64_t offset, std::string_view data, Deadline deadline,
                      std::error_code& error);
  std::size_t writeAt(std::uint64_t offset, std::string_view data, std::error_code& error) {
    return writeAt(offset, data, {}, error);
  }

  /// Parks until what has been written is on the disk.
  void sync(Deadline deadline = {});
  void sync(Deadline deadline, std::error_code& error);
  void sync(std::error_code& error) { sync({}, error); }

  FileStatus stat(Deadline deadline = {});
  FileStatus stat(Deadline deadline, std::error_code& error);
  FileStatus stat(std::error_code& error) { return stat({}, error); }

  /// Later calls fail, and those in progress finish. Does not wait.
  void close() noexcept;
  [[nodiscard]] bool isOpen() const noexcept { return nativeHandle() >= 0; }
  /// -1 once closed.
  [[nodiscard]] int nativeHandle() const noexcept;

 private:
  std::shared_ptr<detail::OpenFile> file_;
};

}  // namespace weft
