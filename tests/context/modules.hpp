#pragma once

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>

#include "program.hpp"

namespace weft::test {

/// The forms of late_module.cpp.
inline constexpr std::array lateModuleKinds{"initial-exec", "dynamic", "descriptors",
                                            "large-descriptors"};

class LateModule {
 public:
  explicit LateModule(const std::string& kind)
      : handle_(dlopen((MODULE_FOLDER "/liblate-" + kind + ".so").c_str(), RTLD_NOW)) {
    if (!handle_) throw std::runtime_error(dlerror());
    number_ = reinterpret_cast<int* (*)()>(dlsym(handle_, "lateNumber"));
    text_ = reinterpret_cast<std::string* (*)()>(dlsym(handle_, "lateText"));
  }
  ~LateModule() { dlclose(handle_); }
  LateModule(const LateModule&) = delete;
  LateModule& operator=(const LateModule&) = delete;

  /// At first 41.
  [[nodiscard]] int& number() const { return *number_(); }
  /// At first 43 characters long.
  [[nodiscard]] std::string& text() const { return *text_(); }

 private:
  void* handle_;
  int* (*number_)() = nullptr;
  std::string* (*text_)() = nullptr;
};

}  // namespace weft::test
