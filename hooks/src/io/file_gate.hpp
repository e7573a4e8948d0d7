#pragma once

// A file call that another thread makes names its descriptor by number, some time after the fiber
// did. A duplicate would keep the file, but closing that would drop the process's locks on it. So
// the number is kept instead: whoever closes or replaces it waits for the calls in progress. A
// signal handler does not wait if one of those might be unable to end before the handler returns.

#include <atomic>
#include <cstdint>

#include "io/internal/hooks_api.hpp"

namespace weft::hooks {

/// For a fiber that may park. While it lives, the number goes on meaning the same file.
class FileInUse final : public detail::Epilogue {
 public:
  explicit FileInUse(int descriptor) noexcept;
  ~FileInUse();
  FileInUse(const FileInUse&) = delete;
  FileInUse& operator=(const FileInUse&) = delete;

  /// Lets go early. A closer may be holding the carrier that the fiber needs.
  void run(long result) noexcept override;

 private:
  std::atomic<std::uint32_t>* gate_;
};

/// Waits for the calls in progress. One that begins later races with the close, as on any thread.
void awaitFileCalls(unsigned first, unsigned last, const void* caller) noexcept;

/// The same, and keeps new calls out while it lives, so that a replacement is atomic to them.
class FileReplacement {
 public:
  FileReplacement(int descriptor, const void* caller) noexcept;
  ~FileReplacement();
  FileReplacement(const FileReplacement&) = delete;
  FileReplacement& operator=(const FileReplacement&) = delete;

 private:
  std::atomic<std::uint32_t>* gate_;
};

}  // namespace weft::hooks
