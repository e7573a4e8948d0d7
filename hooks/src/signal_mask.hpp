#pragma once

#include <cstdint>
#include <optional>

namespace weft::hooks {

/// For a call that hands its thread's signal mask on, to a thread or a program. On a thread of
/// Weft's, that is the program's mask while this lives, unless the caller has set one of its own.
class ProgramMask {
 public:
  ProgramMask() noexcept;
  ~ProgramMask();
  ProgramMask(const ProgramMask&) = delete;
  ProgramMask& operator=(const ProgramMask&) = delete;

 private:
  std::optional<std::uint64_t> before_;
};

}  // namespace weft::hooks
