// A program that knows nothing of Weft, and runs the tests in a library that it loads.

#include <dlfcn.h>

#include <cstdio>

int main(int argc, char** argv) {
  void* plugin = dlopen(PLUGIN, RTLD_NOW);
  void* run = plugin ? dlsym(plugin, "main") : nullptr;
  if (run) return reinterpret_cast<int (*)(int, char**)>(run)(argc, argv);
  std::fprintf(stderr, "%s\n", dlerror());
  return 1;
}
