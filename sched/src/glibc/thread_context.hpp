#pragma once

// What makes a fiber a thread to glibc and to compiled code: a descriptor and static TLS of its
// own.
//
// A context lies above a stack and stays with it. Each fiber that runs there finds it as a new
// thread would, and `reset` makes it so again for the next.
//
//   absent --create--> live --release--> absent
//                      live --putAway--> hibernating --bringBack--> live
//
// A live context is on glibc's list of threads, so its memory must stay accessible.

#include <cstdlib>
#include <memory>
#include <span>

#include "handles.hpp"
#include "thread_image.hpp"

namespace weft::detail::glibc {

class ThreadContext {
 public:
  /// How many bytes above a stack a context needs, at the worst alignment.
  static std::size_t footprint() noexcept;

  /// Sets the context's place, as high as it fits below `end`. Returns its lowest address.
  std::byte* placeBelow(std::byte* end) noexcept;

  [[nodiscard]] ThreadPointer pointer() const noexcept { return pointer_; }
  [[nodiscard]] bool exists() const noexcept { return slot_ != 0; }

  /// Builds the context in zeroed memory. `stack` includes it. Returns false if there is no memory.
  /// It calls no hook. The caller must be on an OS thread's own context.
  [[nodiscard]] bool create(std::span<std::byte> stack) noexcept;
  /// Frees all that a context which no fiber owns has kept. Does nothing if it is absent.
  void release() noexcept;

  /// Makes the context that of a new thread, with a new id. Only the fiber that runs on it may call
  /// this, after its destructors and outside any handler of an exception.
  void reset() noexcept;

  /// Makes a suspended fiber's context read-only, takes it off glibc's list and saves how it
  /// differs from a new one. The caller must then put guard markers in place of its pages, and call
  /// `makeWritable`. Returns false, having done nothing, if the program's variables are in use, or
  /// if the kernel or malloc refuses.
  [[nodiscard]] bool putAway() noexcept;

  void makeWritable() const noexcept;
  /// Undoes `putAway` for a context whose pages could not be replaced.
  void keep() noexcept;
  /// Removes the guard markers from `stack`, and rebuilds the context. Ends the process if the
  /// kernel or malloc refuses.
  void bringBack(std::span<std::byte> stack) noexcept;

 private:
  struct Saved;
  struct Free {
    void operator()(Saved* saved) const noexcept { std::free(saved); }
  };

  [[nodiscard]] std::span<std::byte> pages() const noexcept;
  [[nodiscard]] bool save() noexcept;
  [[nodiscard]] bool build(ThreadPointer place, std::span<std::byte> stack) noexcept;

  ThreadPointer pointer_;
  std::unique_ptr<Saved, Free> saved_;
  void* dtvForValgrind_ = nullptr;  // See `Layout::dtvAllocation`.
  // Different for each context that exists. It is part of the thread's id.
  std::uint32_t slot_ = 0;
};

/// Runs the calling OS thread on another context of Weft's, or on its own, for the length of a
/// call. `call` must not switch, and must reach thread-local storage only through other functions.
template <class Call>
WEFT_UNSANITIZED auto callOn(ThreadPointer other, Call call) noexcept {
  const ThreadImage& image = ThreadImage::instance();
  const auto own = ThreadPointer::current();
  other.copyOf(weftThread).toOsThread = other.offsetOf(&own.at(weftThread.toOsThread));
  image.lend(own, other);
  other.install();
  const auto result = call();
  image.lend(other, own);
  own.install();
  return result;
}

/// Makes the call as the OS thread, with its real id and its list of robust mutexes.
template <class Call>
auto callAsOsThread(Call call) noexcept {
  const CriticalSection onOneCarrier;
  return callOn(ThreadPointer(ThreadPointer::current().address() + weftThread.toOsThread), call);
}

}  // namespace weft::detail::glibc
