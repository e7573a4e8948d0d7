#pragma once

// What kind of program these tests have been linked into.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/auxv.h>

#include <bit>
#include <cstdlib>

namespace weft::test {

inline bool inStaticProgram() { return getauxval(AT_BASE) == 0; }

inline const void* moduleOf(const void* address) {
  Dl_info module{};
  return dladdr(address, &module) ? module.dli_fbase : nullptr;
}

inline bool isInProgram(const void* address) {
  return moduleOf(address) == moduleOf(std::bit_cast<const void*>(getauxval(AT_PHDR)));
}

inline bool inPlugin() {
  static const char here = 0;
  return !isInProgram(&here);
}

inline bool isEmulated() { return std::getenv("WEFT_TEST_EMULATED"); }

/// Null if the program has no such function.
template <class Function>
Function* optionalFunction(const char* name) {
  return inStaticProgram() ? nullptr : reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

inline auto* jemallocControl() {
  return optionalFunction<int(const char*, void*, std::size_t*, void*, std::size_t)>("mallctl");
}

inline auto* tcmallocProperty() {
  return optionalFunction<int(const char*, std::size_t*)>("MallocExtension_GetNumericProperty");
}

inline bool allocatorIsInProgram() {
  return jemallocControl() && isInProgram(reinterpret_cast<const void*>(jemallocControl()));
}

}  // namespace weft::test

#define SKIP_WITHOUT_LOADER() \
  if (inStaticProgram()) GTEST_SKIP() << "a static program loads no libraries"

#define SKIP_IN_PLUGIN() \
  if (inPlugin()) GTEST_SKIP() << "a plugin's calls reach libc's definitions before Weft's"
