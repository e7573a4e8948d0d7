#include "libc.hpp"

#include "sched/src/fatal.hpp"

namespace weft::hooks {
namespace {

void* required(void* found) noexcept {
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
#define WEFT_STORE(name, found) \
  nextFunctions.name = reinterpret_cast<decltype(Libc::name)>(required(found));
#define WEFT_FIND(name) WEFT_STORE(name, dlsym(RTLD_NEXT, #name))
  WEFT_REPLACED_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
#define WEFT_FIND(name) WEFT_STORE(name, dlvsym(RTLD_NEXT, #name, WEFT_CONDITION_VERSION))
  WEFT_REPLACED_CONDITION_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
#undef WEFT_STORE
  nextFunctionsFound.store(true);
}

}  // namespace weft::hooks
