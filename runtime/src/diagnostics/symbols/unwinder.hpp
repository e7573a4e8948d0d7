#pragma once

// Turns stack images into lists of return addresses, with libdw. That reads only the image, so a
// torn one does no harm, and it takes none of the locks that throwing an exception does.
//
// It needs microseconds for a frame, which is too long for a million threads. But two images of the
// same depth that have the same return addresses at the same offsets are the same stack.

#include <map>
#include <set>

#include "loaded_code.hpp"
#include "stack_image.hpp"

namespace weft::detail {

class Unwinder {
 public:
  /// Equal for equal stacks, and valid while the unwinder lives.
  using Calls = const std::vector<std::uintptr_t>*;

  /// Throws `std::runtime_error`.
  explicit Unwinder(LoadedCode& code);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;

  /// Null for an empty image.
  Calls unwind(const StackImage& image);

 private:
  struct Pattern {
    std::vector<std::pair<std::size_t, std::uintptr_t>> returnAddresses;  // With their offsets.
    Calls calls = nullptr;
  };

  Pattern walk(const StackImage& image);
  bool read(Dwarf_Addr address, Dwarf_Word& word) noexcept;
  bool setRegisters(Dwfl_Thread* thread) const noexcept;

  LoadedCode& code_;
  std::set<std::vector<std::uintptr_t>> distinct_;
  // By program counter and depth, the last used first.
  std::map<std::pair<std::uintptr_t, std::size_t>, std::vector<Pattern>> patterns_;

  // State of the current walk. The vectors are reserved beforehand, since nothing may throw through
  // libdw.
  const StackImage* image_ = nullptr;
  std::vector<std::size_t> offsetsRead_;
  std::vector<std::uintptr_t> calls_;
};

}  // namespace weft::detail
