#include "libc.hpp"

#include "sched/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

void* lookUp(void* from, const char* name, const char* version) noexcept {
  return version ? dlvsym(from, name, version) : dlsym(from, name);
}

// Nothing comes next when libc was loaded first, and then the default is libc's own.
void* required(const char* name, const char* version) noexcept {
  void* found = lookUp(RTLD_NEXT, name, version);
  if (!found) found = lookUp(RTLD_DEFAULT, name, version);
  if (!found) {
    detail::fatal(
        "libc's blocking calls cannot be replaced in a fully static program, or before "
        "glibc 2.35; link weft-core in place of weft");
  }
  return found;
}

}  // namespace

constinit Libc nextFunctions{};
constinit std::atomic<bool> nextFunctionsFound{false};

void findNextFunctions() noexcept {
#define WEFT_STORE(name, version) \
  nextFunctions.name = reinterpret_cast<decltype(Libc::name)>(required(#name, version));
#define WEFT_FIND(name) WEFT_STORE(name, nullptr)
  WEFT_REPLACED_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
#define WEFT_FIND(name) WEFT_STORE(name, WEFT_CONDITION_VERSION)
  WEFT_REPLACED_CONDITION_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
#define WEFT_FIND(Result, name, ...) WEFT_STORE(name, nullptr)
  WEFT_STREAM_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
#undef WEFT_STORE
  nextFunctionsFound.store(true);
}

}  // namespace weft::hooks
