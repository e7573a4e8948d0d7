// For dlopen. It is built once for each way in which code can reach its variables.

#include <array>
#include <string>

namespace {

thread_local int number = 41;
#if defined(LARGE)
thread_local std::array<int, 4096> numbers{};  // Too large for the static area.
#endif
thread_local std::string text(43, 'x');

}  // namespace

extern "C" int* lateNumber() {
#if defined(LARGE)
  numbers.back() = number;
#endif
  return &number;
}

extern "C" std::string* lateText() { return &text; }
