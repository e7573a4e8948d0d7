#pragma once

// The descriptor and static TLS of a thread that has yet to do anything, from which every thread
// context is copied.
//
// The image is itself on glibc's list of threads, although nothing ever runs on it. `dlopen`
// therefore writes each later module's initial values into it, and it is never out of date. That
// part of it changes only under `ThreadListLock`; the part for permanent modules never does.

#include <array>
#include <memory>

#include "probe.hpp"

namespace weft::detail::glibc {

class ThreadImage {
 public:
  /// Checks every assumption about glibc, and throws `std::runtime_error` naming one that fails.
  /// There is one image at a time, and it must outlive every context.
  ThreadImage();
  ~ThreadImage();
  ThreadImage(const ThreadImage&) = delete;
  ThreadImage& operator=(const ThreadImage&) = delete;

  static const ThreadImage& instance() noexcept { return *current; }
  static bool exists() noexcept { return current != nullptr; }

  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const ProbeResult& probe() const noexcept { return probe_; }

  /// Writes a new thread's descriptor and permanent modules into zeroed memory at `place`, for use
  /// at `thread`. The caller copies the rest with `copyLateModules`, and links the thread under the
  /// same lock.
  void copyTo(ThreadPointer place, ThreadPointer thread) const noexcept;
  void copyLateModules(ThreadPointer thread, const ThreadListLock& held) const noexcept;
  /// Returns a DTV for `thread`, from malloc, or null.
  [[nodiscard]] DtvEntry* makeDtv(ThreadPointer thread) const noexcept;

  /// Puts back the initial values of a linked thread's variables. It leaves alone what belongs to
  /// the OS thread, to the allocator and to Weft.
  void restoreVariables(ThreadPointer thread) const noexcept;
  /// Whether all that `restoreVariables` covers has its initial value, except `errno`, and the
  /// allocator is unused.
  [[nodiscard]] bool hasInitialVariables(ThreadPointer thread,
                                         const ThreadListLock& held) const noexcept;
  /// The word that `copyTo` writes at `offset`.
  [[nodiscard]] Word initialWord(ThreadPointer thread, Offset offset) const noexcept;

  /// Copies the words that belong to the OS thread, which is about to go from one to the other.
  WEFT_BARE_INLINE void lend(ThreadPointer from, ThreadPointer to) const noexcept {
    for (std::size_t i = 0; i < lentCount_; ++i) to.at(lent_[i]) = from.at(lent_[i]);
  }

 private:
  static constexpr std::size_t maxLentWords = 16;

  void copyFromProbe(Range range) noexcept;
  void planRestoring();
  void planCopying();
  void rebase(ThreadPointer place, ThreadPointer thread,
              const std::vector<Offset>& words) const noexcept;
  [[nodiscard]] Range lateModules() const noexcept;

  static const ThreadImage* current;

  Layout layout_;
  ProbeResult probe_;
  std::vector<std::byte> storage_;
  ThreadPointer pointer_;
  Range permanent_;
  std::vector<Range> leftAlone_;  // In order.
  std::vector<Range> restored_;   // The rest of `permanent_`.
  std::vector<Range> copied_;     // The parts of `permanent_` that are not all zero.
  // The words that point into the thread's own descriptor or TLS.
  std::vector<Offset> selfPointers_;
  std::vector<Offset> selfPointersInTls_;
  Offset errorNumber_ = 0;
  std::size_t dtvLength_ = 0;
  void* dtvForValgrind_ = nullptr;  // See `Layout::dtvAllocation`.
  std::size_t lentCount_ = 0;
  Offset lent_[maxLentWords]{};  // NOLINT(modernize-avoid-c-arrays): `lend` may call nothing.
};

}  // namespace weft::detail::glibc
