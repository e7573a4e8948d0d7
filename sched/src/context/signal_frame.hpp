#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::detail {

/// What the kernel has put on the alternate stack for a signal handler: all the interrupted code's
/// registers, of whatever size this CPU has them.
class SignalFrame {
 public:
  /// The arguments are the handler's last two, and its return address.
  SignalFrame(siginfo_t& information, ucontext_t& context, const void* restorer) noexcept
      : information_(information), context_(context), restorer_(restorer) {}

  [[nodiscard]] const void* instruction() const noexcept;
  /// The signal mask of the interrupted code.
  [[nodiscard]] std::uint64_t signalMask() const noexcept { return context_.uc_sigmask.__val[0]; }

  /// Makes the handler return into `call`, which runs on the interrupted stack as if it were the
  /// handler, but with the signal unblocked. It gets a copy of the frame, and when it returns the
  /// interrupted code goes on from that. Returns false, having done nothing, unless that code was
  /// on `stack` with room to spare.
  [[nodiscard]] bool divert(std::span<std::byte> stack,
                            void (*call)(ucontext_t&) noexcept) noexcept;

 private:
  [[maybe_unused]] siginfo_t& information_;
  ucontext_t& context_;
  [[maybe_unused]] const void* restorer_;
};

}  // namespace weft::detail
