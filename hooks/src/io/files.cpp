#include <cstdarg>
#include <string_view>

#include "blocked_call.hpp"
#include "file_gate.hpp"
#include "hooks/src/base/modules.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

mode_t modeAmong(va_list arguments, int flags) noexcept {
  return __OPEN_NEEDS_MODE(flags) ? va_arg(arguments, mode_t) : 0;
}

// Empty for a mode that is wrong, or that asks for more than an open.
std::optional<int> openFlagsOf(std::string_view mode) noexcept {
  if (mode.empty() || mode.find_first_not_of("+bext", 1) != std::string_view::npos) return {};
  auto has = [mode](char letter) { return mode.find(letter) != std::string_view::npos; };
  const int flags = (has('e') ? O_CLOEXEC : 0) | (has('x') ? O_EXCL : 0);
  const int writing = flags | O_CREAT | (has('+') ? O_RDWR : O_WRONLY);
  switch (mode.front()) {
    case 'r':
      return flags | (has('+') ? O_RDWR : O_RDONLY);
    case 'w':
      return writing | O_TRUNC;
    case 'a':
      return writing | O_APPEND;
    default:
      return {};
  }
}

// A sanitizer opens programs' symbols in this way, in the middle of a report.
bool mayParkToOpen(int flags, const void* caller) noexcept {
  return !(flags == (O_RDONLY | O_CLOEXEC) && systemModules.sanitizer.contains(caller)) &&
         mayPark(caller);
}

int openOnFiber(int directory, const char* path, int flags, mode_t mode) noexcept {
  const Uncancellable runsItsCourse;
  bool regular = false;
  const long result = openFile(directory, path, flags, mode, IfFifo::wait, {}, &regular);
  if (result >= 0 && regular && !(flags & (O_WRONLY | O_DIRECT | O_PATH)))
    known_descriptors::noteCachedFile(static_cast<int>(result));
  return toLibc<int>(result);
}

int syncOnFiber(int descriptor, bool dataOnly) noexcept {
  const Uncancellable runsItsCourse;
  FileInUse inUse(descriptor);
  return toLibc<int>(FileCall::sync(descriptor, dataOnly).offload({}, &inUse));
}

}  // namespace

WEFT_HOOK int open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = modeAmong(arguments, flags);
  va_end(arguments);
  return mayParkToOpen(flags, WEFT_CALLER) ? openOnFiber(AT_FDCWD, path, flags, mode)
                                           : libc().open(path, flags, mode);
}

WEFT_HOOK int openat(int directory, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = modeAmong(arguments, flags);
  va_end(arguments);
  return mayParkToOpen(flags, WEFT_CALLER) ? openOnFiber(directory, path, flags, mode)
                                           : libc().openat(directory, path, flags, mode);
}

WEFT_HOOK int creat(const char* path, mode_t mode) {
  return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

// std::fstream opens its file with this, and then reads and writes the descriptor.
WEFT_HOOK FILE* fopen(const char* path, const char* mode) {
  const std::optional<int> flags = mayPark(WEFT_CALLER) ? openFlagsOf(mode) : std::nullopt;
  if (!flags) return libc().fopen(path, mode);
  const int descriptor = openOnFiber(AT_FDCWD, path, *flags, 0666);
  if (descriptor < 0) return nullptr;
  if (mode[0] == 'a' && (*flags & O_ACCMODE) == O_WRONLY) {
    systemCall(SYS_lseek, descriptor, 0, SEEK_END);
  }
  const std::array plainMode{mode[0], (*flags & O_ACCMODE) == O_RDWR ? '+' : '\0', '\0'};
  FILE* stream = fdopen(descriptor, plainMode.data());
  if (!stream) systemCall(SYS_close, descriptor);
  return stream;
}

WEFT_HOOK int fsync(int descriptor) {
  return mayPark(WEFT_CALLER) ? syncOnFiber(descriptor, false) : libc().fsync(descriptor);
}

WEFT_HOOK int fdatasync(int descriptor) {
  return mayPark(WEFT_CALLER) ? syncOnFiber(descriptor, true) : libc().fdatasync(descriptor);
}

// Its holder may be a fiber that is parked in a write.
WEFT_HOOK int flock(int descriptor, int operation) noexcept {
  if (!mayPark(WEFT_CALLER) || (operation & LOCK_NB)) return libc().flock(descriptor, operation);
  auto call = [=](int flags) { return systemCall(SYS_flock, descriptor, operation | flags); };
  const long tried = call(LOCK_NB);
  if (tried != -EAGAIN) return toLibc<int>(tried);
  BlockedCall blocked(descriptor, Direction::read, BlockedCall::Kind::other);
  return toLibc<int>(blocked.callOnPool([&] { return call(0); }));
}

WEFT_ALIAS(open64, open);
WEFT_ALIAS(openat64, openat);
WEFT_ALIAS(creat64, creat);
WEFT_ALIAS(fopen64, fopen);

}  // namespace weft::hooks
