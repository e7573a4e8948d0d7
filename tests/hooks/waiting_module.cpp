// A library that waits while it is loaded and unloaded, and when it is called.

#include <unistd.h>

namespace {

[[gnu::constructor]] void waitWhileLoading() { usleep(2000); }
[[gnu::destructor]] void waitWhileUnloading() { usleep(2000); }

}  // namespace

extern "C" long readByte(int descriptor) {
  char byte = 0;
  return read(descriptor, &byte, 1);
}
