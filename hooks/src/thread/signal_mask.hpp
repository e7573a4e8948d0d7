#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <weft/no_parking.hpp>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {

/// The mask that a new thread or process should have: the program's, or the running fiber's own.
/// Empty if the caller's mask in the kernel is already that, as on the program's own threads.
std::optional<sigset_t> maskForChildren() noexcept;

/// For a call that hands its thread's signal mask on, to a thread or a program. While this lives,
/// the calling OS thread has `mask`, unless that is empty.
class ProgramMask {
 public:
  explicit ProgramMask(const std::optional<sigset_t>& mask = maskForChildren()) noexcept;
  ~ProgramMask();
  ProgramMask(const ProgramMask&) = delete;
  ProgramMask& operator=(const ProgramMask&) = delete;

  /// Makes the change last, as in a new process.
  void keep() noexcept { before_.reset(); }

 private:
  std::optional<NoParking> staysOnItsCarrier_;  // A signal handler may run meanwhile, too.
  std::optional<std::uint64_t> before_;
};

/// Returns `fork()`, which makes a process without running the fork handlers.
template <class Fork>
auto forkWithProgramMask(Fork fork) noexcept {
  ProgramMask inherited;
  prepareForChild();
  const auto child = fork();
  if (child == 0) inherited.keep();
  return child;
}

}  // namespace weft::hooks
