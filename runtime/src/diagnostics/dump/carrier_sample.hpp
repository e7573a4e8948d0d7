#pragma once

#include <sys/types.h>

#include <string>

#include "runtime/src/diagnostics/symbols/stack_image.hpp"

namespace weft::detail {

class Carrier;

struct CarrierSample {
  std::string systemCall;  // Empty unless it is blocked in one.
  StackImage image;        // With no words if it could not be had.
};

/// Finds where a running fiber is, if it is still running, and disturbs no system call of its.
/// `stack` is the fiber's, and must stay mapped. It takes about a tick of the kernel's, or up to
/// seconds if the carrier gets no CPU.
CarrierSample sampleCarrier(const Carrier& carrier, const Stack& stack, std::uint64_t fiberId);

/// The same for an ordinary thread, if it is blocked in the kernel.
CarrierSample sampleOrdinaryThread(pid_t thread);

}  // namespace weft::detail
