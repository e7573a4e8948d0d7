// For dlopen. Its variable is too large for the static area, so each thread's copy is on the heap.

#include <array>

namespace {
thread_local std::array<int, 4096> numbers{};
}

extern "C" int* lateVariable() { return &numbers[100]; }
