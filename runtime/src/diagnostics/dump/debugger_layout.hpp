#pragma once

namespace weft::detail {

class Scheduler;

/// Tells the gdb extension where things are, so that it needs no debugging information.
struct DebuggerLayout {
  static void publish(Scheduler& scheduler);
};

}  // namespace weft::detail
