#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

#include "sched/src/base/peek.hpp"

namespace weft::detail {

/// The words of a stack on the heap, without those that are zero: each 64 are a mask and the rest.
class PackedWords {
 public:
  /// Empty if there is no memory. The words must not change meanwhile.
  static PackedWords pack(std::span<const std::uintptr_t> words) noexcept {
    std::size_t size = (words.size() + group - 1) / group;
    for (const std::uintptr_t& word : words) size += peek(word) != 0 ? 1 : 0;
    PackedWords packed;
    packed.words_.reset(static_cast<std::uintptr_t*>(std::malloc(size * sizeof size)));
    std::uintptr_t* next = packed.words_.get();
    for (std::size_t first = 0; next && first < words.size(); first += group) {
      std::uintptr_t& mask = *next++ = 0;
      for (std::size_t i = first; i < std::min(first + group, words.size()); ++i) {
        const std::uintptr_t word = peek(words[i]);
        if (word == 0) continue;
        mask |= std::uintptr_t{1} << (i - first);
        *next++ = word;
      }
    }
    return packed;
  }

  explicit operator bool() const noexcept { return words_ != nullptr; }

  /// `count` is how many were packed. `out` may have ASan's red zones in it.
  WEFT_UNSANITIZED void unpack(std::uintptr_t* out, std::size_t count) const noexcept {
    const std::uintptr_t* next = words_.get();
    for (std::uintptr_t i = 0, mask = 0; i < count; ++i, mask >>= 1) {
      if (i % group == 0) mask = *next++;
      out[i] = mask & 1 ? *next++ : 0;
    }
  }

 private:
  static constexpr std::size_t group = 64;

  // Not from operator new, which may be the program's and wait. This is used under short locks.
  struct Free {
    void operator()(std::uintptr_t* words) const noexcept { std::free(words); }
  };

  std::unique_ptr<std::uintptr_t, Free> words_;
};

}  // namespace weft::detail
