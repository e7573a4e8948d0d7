#pragma once

#include <bitset>
#include <climits>
#include <vector>

#include "layout.hpp"

namespace weft::detail::glibc {

/// What experiments on one real, new thread have shown.
struct ProbeResult {
  /// `Layout::whole` of that thread, before it did anything.
  std::vector<Word> fresh;
  ThreadPointer pointer;  ///< Only its address counts, since the thread has ended.
  Range stack;            ///< The mapping that it ran on.

  Range libcBlock;  ///< The TLS block that has `errno`. In a static program it is the only one.
  Offset stackBottom = 0;
  Offset stackSize = 0;
  Offset robustList = 0;

  /// Words that belong to the OS thread: those of glibc's malloc, and those of a sanitizer.
  std::vector<Offset> lentWords;
  /// Words of the descriptor that own memory which only glibc's own thread exit can free.
  std::vector<Offset> unfreeableWords;
  Range allocatorBlock;  ///< The TLS of an allocator that is a library of its own, or empty.
  Range tsanBlock;       ///< The same for ThreadSanitizer.
  std::bitset<PTHREAD_KEYS_MAX> allocatorKeys;
  std::bitset<PTHREAD_KEYS_MAX> sanitizerKeys;
};

/// Starts a thread, experiments on it, and waits until it has gone. It needs none of the locks that
/// a library's initialiser holds. Throws `std::system_error` if the thread cannot be started, and
/// `std::runtime_error` if an assumption does not hold.
ProbeResult probeThread(const Layout& layout);

}  // namespace weft::detail::glibc
