// A fully static program has only one definition of each name, which for these calls is Weft's. So
// what libc would do for an OS thread is done here.

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <span>

#include "handles.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/base/thread_file.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(readability-identifier-naming)

namespace weft::detail::glibc {
namespace {

constexpr std::size_t kernelNameSize = 16;

int getOsScheduling(pthread_t thread, int* policy, sched_param* parameters) noexcept {
  const pid_t id = kernelIdOf(thread);
  if (id == 0) return ESRCH;
  *policy = sched_getscheduler(id);
  return *policy < 0 || sched_getparam(id, parameters) != 0 ? ESRCH : 0;
}

// Returns what `call` returns, which is the number of a read or a write.
long transferName(pthread_t thread, long call, const char* text, std::size_t size) noexcept {
  const auto path = threadFile(kernelIdOf(thread), "comm");
  const long file = systemCall(SYS_openat, AT_FDCWD, path.data(), O_RDWR | O_CLOEXEC);
  if (file < 0) return file;
  const long result = systemCall(call, file, text, size);
  systemCall(SYS_close, file);
  return result;
}

int setOsName(pthread_t thread, const char* name) noexcept {
  if (std::strlen(name) >= kernelNameSize) return ERANGE;
  const long result = thread == pthread_self()
                          ? systemCall(SYS_prctl, PR_SET_NAME, name)
                          : transferName(thread, SYS_write, name, std::strlen(name));
  return result < 0 ? static_cast<int>(-result) : 0;
}

int getOsName(pthread_t thread, char* buffer, std::size_t size) noexcept {
  if (size < kernelNameSize) return ERANGE;
  if (thread == pthread_self())
    return static_cast<int>(-systemCall(SYS_prctl, PR_GET_NAME, buffer));
  const long length = transferName(thread, SYS_read, buffer, size);
  if (length <= 0) return static_cast<int>(-length);
  buffer[length - 1] = '\0';  // In place of the newline.
  return 0;
}

// The main thread's stack grows down from its arguments, as far as the limit allows.
std::span<std::byte> mainStack() noexcept {
  constexpr rlim_t maxReported = rlim_t{1} << 30;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  const Word end = (reinterpret_cast<Word>(__libc_stack_end) / pageSize() + 1) * pageSize();
  const Word top = (getauxval(AT_EXECFN) / pageSize() + 2) * pageSize();
  const Word size = std::min(limit.rlim_cur, maxReported) / pageSize() * pageSize() - (top - end);
  return {std::bit_cast<std::byte*>(end - size), size};
}

// Any other thread's descriptor lies at the top of its stack, and has that stack's address, its
// size and the size of its guard in three words in a row.
int getOsAttributes(pthread_t thread, pthread_attr_t* attributes) noexcept {
  constexpr Word maxAboveDescriptor = 64 << 10;
  constexpr std::size_t maxWordsBefore = 224;
  std::span<std::byte> stack;
  std::size_t guard = 0;
  if (kernelIdOf(thread) == getpid()) stack = mainStack();
  for (std::size_t i = 0; stack.empty() && i < maxWordsBefore; ++i) {
    const Word* words = std::bit_cast<const Word*>(thread) + i;
    if (words[0] == 0 || words[0] >= thread || words[0] + words[1] - thread > maxAboveDescriptor ||
        words[2] >= words[1] || words[1] >= words[0] || words[1] < pageSize())
      continue;
    guard = words[2];
    stack = {std::bit_cast<std::byte*>(words[0] + guard), words[1] - guard};
  }
  if (stack.empty()) return ESRCH;
  pthread_attr_init(attributes);
  pthread_attr_setguardsize(attributes, guard);
  return pthread_attr_setstack(attributes, stack.data(), stack.size());
}

}  // namespace

HandleCalls staticHandleCalls(decltype(&pthread_cancel) cancel) noexcept {
  return {getOsAttributes, setOsName, getOsName, getOsScheduling, cancel};
}

}  // namespace weft::detail::glibc
