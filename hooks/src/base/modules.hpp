#pragma once

#include <cstdint>

namespace weft::hooks {

/// The addresses of one loaded library or program.
class Module {
 public:
  constexpr Module() noexcept = default;
  /// Empty if nothing is loaded there.
  static Module around(const void* address) noexcept;

  [[nodiscard]] bool contains(const void* address) const noexcept {
    return reinterpret_cast<std::uintptr_t>(address) - start_ < size_;
  }

 private:
  std::uintptr_t start_ = 0;
  std::uintptr_t size_ = 0;
};

/// Libraries whose calls are not the program's. Set before the hooks are turned on.
struct SystemModules {
  Module libc;
  Module allocator;
  Module unwinder;
  Module loader;
  Module sanitizer;  // It passes the program's calls on.
};

extern __attribute__((visibility("hidden"))) SystemModules systemModules;

}  // namespace weft::hooks
