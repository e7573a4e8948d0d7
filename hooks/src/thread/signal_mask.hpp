#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <weft/no_parking.hpp>

namespace weft::hooks {

/// On a thread of Weft's, the program's mask or the running fiber's own. Empty on any other.
std::optional<sigset_t> maskForChildren() noexcept;

/// For a call that hands its thread's signal mask on, to a thread or a program. While this lives, a
/// thread of Weft's has that mask, unless a `blocking` call has given it another.
class ProgramMask {
 public:
  explicit ProgramMask(const std::optional<sigset_t>& mask = maskForChildren()) noexcept;
  ~ProgramMask();
  ProgramMask(const ProgramMask&) = delete;
  ProgramMask& operator=(const ProgramMask&) = delete;

 private:
  NoParking staysOnItsCarrier_;  // A signal handler may run meanwhile, too.
  std::optional<std::uint64_t> before_;
};

}  // namespace weft::hooks
