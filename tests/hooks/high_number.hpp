#pragma once

#include "support/descriptors.hpp"

namespace weft::test {

/// Gives the file a number that stays free after it is closed. A low one could go to a file that
/// the monitor or libc opens for a moment. Only one descriptor at a time may have it.
inline Fd withHighNumber(Fd file) {
  constexpr int number = 200;
  return Fd(dup2(file, number));
}

inline Ends withHighNumber(Ends ends) {
  return {withHighNumber(std::move(ends.near)), std::move(ends.far)};
}

}  // namespace weft::test
