// A new OS thread inherits its signal mask and its name from the OS thread that creates it. For
// that moment, one of Weft's threads takes on those that the program would expect.

#include <sys/prctl.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <weft/this_thread.hpp>

#include "hooks/src/base/hook.hpp"
#include "signal_mask.hpp"

namespace weft::hooks {
namespace {

// Returns `create()`. Naming the new thread afterwards would race with the program's own naming.
template <class Create>
int createAsProgram(Create create) noexcept {
  const std::optional<sigset_t> mask = maskForChildren();
  if (!mask) return create();
  const ProgramMask inherited(mask);  // It also keeps a fiber on its carrier.
  std::array<char, 16> ownName{};
  prctl(PR_GET_NAME, ownName.data());
  const std::string& name = this_thread::name();
  prctl(PR_SET_NAME, name.empty() ? program_invocation_short_name : name.c_str());
  const int result = create();
  prctl(PR_SET_NAME, ownName.data());
  return result;
}

}  // namespace

WEFT_HOOK int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                             void* (*body)(void*), void* argument) noexcept {
  return createAsProgram([=] { return libc().pthread_create(thread, attributes, body, argument); });
}

WEFT_HOOK int thrd_create(thrd_t* thread, thrd_start_t body, void* argument) {
  return createAsProgram([=] { return libc().thrd_create(thread, body, argument); });
}

}  // namespace weft::hooks
