// A fiber that is parked on a descriptor holds no reference to its file, unlike a thread in the
// kernel. So it is told before the number goes, and fails with EBADF.

#include "hook.hpp"
#include "io/src/foreign_descriptor.hpp"

namespace weft::hooks {
namespace {

void noteClosing(int descriptor) noexcept {
  if (activation.load() == Activation::on) DescriptorWatch::noteClosing(descriptor);
}

void noteReplacing(int source, int target) noexcept {
  if (activation.load() != Activation::on || source == target ||
      !DescriptorWatch::isWatched(target))
    return;
  if (systemCall(SYS_fcntl, source, F_GETFD) >= 0) DescriptorWatch::noteClosing(target);
}

}  // namespace

WEFT_HOOK int close(int descriptor) {
  noteClosing(descriptor);
  return libc().close(descriptor);
}

WEFT_HOOK int fclose(FILE* stream) {
  noteClosing(stream->_fileno);
  return libc().fclose(stream);
}

WEFT_HOOK int dup2(int source, int target) noexcept {
  noteReplacing(source, target);
  return libc().dup2(source, target);
}

WEFT_HOOK int dup3(int source, int target, int flags) noexcept {
  noteReplacing(source, target);
  return libc().dup3(source, target, flags);
}

WEFT_HOOK int close_range(unsigned first, unsigned last, int flags) noexcept {
  if (activation.load() == Activation::on && flags == 0) DescriptorWatch::noteClosing(first, last);
  return libc().close_range(first, last, flags);
}

WEFT_HOOK void closefrom(int first) noexcept {
  if (activation.load() == Activation::on)
    DescriptorWatch::noteClosing(std::max(first, 0), UINT32_MAX);
  libc().closefrom(first);
}

}  // namespace weft::hooks
