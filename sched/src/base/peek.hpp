#pragma once

#include "sanitizers.hpp"

namespace weft::detail {

/// Reads a word that another thread may be writing, or that lies in one of ASan's red zones. The
/// caller has its own way to tell whether the value counts.
template <class Word>
WEFT_UNSANITIZED Word peek(const Word& word) noexcept {
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

}  // namespace weft::detail
