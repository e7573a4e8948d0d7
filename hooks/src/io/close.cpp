// A fiber that is parked on a descriptor holds no reference to its file, unlike a thread in the
// kernel. So it is told before the number goes, and fails with EBADF. Calls on regular files are
// waited for.

#include "close.hpp"

#include <climits>

#include "file_gate.hpp"
#include "hooks/src/base/hook.hpp"
#include "io/internal/hooks_api.hpp"
#include "stdio_lock.hpp"

namespace weft::hooks {
namespace {

template <class Replace>
int replace(int source, int target, const void* caller, Replace call) noexcept {
  if (activation.load() != Activation::on || source == target) return call();
  if (DescriptorWatch::isWatched(target) && systemCall(SYS_fcntl, source, F_GETFD) >= 0) {
    DescriptorWatch::noteClosing(target, target);
  }
  const FileReplacement replacement(target, caller);
  known_descriptors::forget(target, target);
  const int result = call();
  DescriptorWatch::noteClosed(target, target);
  return result;
}

int descriptorOf(FILE* stream) noexcept {
  const ErrnoGuard aStreamInMemoryHasNoDescriptor;
  return fileno_unlocked(stream);
}

}  // namespace

// A negative number becomes a range above all descriptors.
Closing::Closing(int descriptor, const void* caller) noexcept
    : Closing(static_cast<unsigned>(descriptor), static_cast<unsigned>(descriptor), caller) {}

Closing::Closing(unsigned first, unsigned last, const void* caller) noexcept
    : first_(first), last_(last) {
  if (activation.load() != Activation::on || first > INT_MAX) return;
  DescriptorWatch::noteClosing(first, last);
  awaitFileCalls(first, last, caller);
  known_descriptors::forget(first, last);
}

Closing::~Closing() { DescriptorWatch::noteClosed(first_, last_); }

WEFT_HOOK int close(int descriptor) {
  const Closing closing(descriptor, WEFT_CALLER);
  return libc().close(descriptor);
}

WEFT_HOOK int fclose(FILE* stream) {
  // libc would wait for the stream while it holds the lock of the list of all streams. The guard
  // cannot last through the call, which frees the lock.
  if (callingFiber()) const StdioGuard awaitHolder(stream, WEFT_CALLER);
  const Closing closing(descriptorOf(stream), WEFT_CALLER);
  return libc().fclose(stream);
}

WEFT_HOOK int dup2(int source, int target) noexcept {
  return replace(source, target, WEFT_CALLER, [=] { return libc().dup2(source, target); });
}

WEFT_HOOK int dup3(int source, int target, int flags) noexcept {
  return replace(source, target, WEFT_CALLER, [=] { return libc().dup3(source, target, flags); });
}

WEFT_HOOK int close_range(unsigned first, unsigned last, int flags) noexcept {
  std::optional<Closing> closing;
  if (flags == 0) closing.emplace(first, last, WEFT_CALLER);
  return libc().close_range(first, last, flags);
}

WEFT_HOOK void closefrom(int first) noexcept {
  const Closing closing(std::max(first, 0), UINT32_MAX, WEFT_CALLER);
  libc().closefrom(first);
}

}  // namespace weft::hooks
