#pragma once

#include "support/descriptors.hpp"

namespace weft::test {

/// Gives `near` a number that stays free after it is closed. A low one could go to a file that the
/// monitor or libc opens for a moment. Only one descriptor at a time may have it.
inline Ends withHighNumber(Ends ends) {
  constexpr int number = 200;
  return {Fd(dup2(ends.near, number)), std::move(ends.far)};
}

}  // namespace weft::test
