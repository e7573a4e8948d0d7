#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

#include "sched/src/base/peek.hpp"

namespace weft::detail {

/// The words of a stack on the heap, without their leading zeros. Each four are a byte that gives
/// their lengths, and then their low bytes. Most are zero, a small number or an address.
class PackedWords {
 public:
  /// Empty if there is no memory. The words must not change meanwhile.
  static PackedWords pack(std::span<const std::uintptr_t> words) noexcept {
    std::size_t size = (words.size() + group - 1) / group;
    for (const std::uintptr_t& word : words) size += lengthOf(kindOf(peek(word)));
    PackedWords packed;
    packed.bytes_.reset(static_cast<std::uint8_t*>(std::malloc(size)));
    std::uint8_t* next = packed.bytes_.get();
    for (std::size_t first = 0; next && first < words.size(); first += group) {
      std::uint8_t& kinds = *next++ = 0;
      for (std::size_t i = first; i < std::min(first + group, words.size()); ++i) {
        const std::uintptr_t word = peek(words[i]);
        const unsigned kind = kindOf(word);
        kinds |= static_cast<std::uint8_t>(kind << 2 * (i - first));
        for (unsigned byte = 0; byte < lengthOf(kind); ++byte)
          *next++ = static_cast<std::uint8_t>(word >> 8 * byte);
      }
    }
    return packed;
  }

  explicit operator bool() const noexcept { return bytes_ != nullptr; }

  /// `count` is how many were packed. `out` may have ASan's red zones in it.
  WEFT_UNSANITIZED void unpack(std::uintptr_t* out, std::size_t count) const noexcept {
    const std::uint8_t* next = bytes_.get();
    for (std::size_t i = 0, kinds = 0; i < count; ++i, kinds >>= 2) {
      if (i % group == 0) kinds = *next++;
      std::uintptr_t word = 0;
      for (unsigned byte = 0, length = lengthOf(kinds & 3); byte < length; ++byte)
        word |= std::uintptr_t{*next++} << 8 * byte;
      out[i] = word;
    }
  }

 private:
  static constexpr std::size_t group = 4;

  static unsigned kindOf(std::uintptr_t word) noexcept {
    return word == 0 ? 0 : word >> 16 == 0 ? 1 : word >> 48 == 0 ? 2 : 3;
  }
  static unsigned lengthOf(unsigned kind) noexcept { return kind < 2 ? 2 * kind : 2 * kind + 2; }

  // Not from operator new, which may be the program's and wait. This is used under short locks.
  struct Free {
    void operator()(std::uint8_t* bytes) const noexcept { std::free(bytes); }
  };

  std::unique_ptr<std::uint8_t, Free> bytes_;
};

}  // namespace weft::detail
