#include "debugger_layout.hpp"

#include <cstring>
#include <string>

#include "sched/src/scheduler/scheduler.hpp"

// Lines of a name, a space and a value. gdb/weft.py reads it.
extern "C" {
[[gnu::used]] WEFT_API constinit const char* weftDebuggerLayout = nullptr;
}

namespace weft::detail {

void DebuggerLayout::publish(Scheduler& scheduler) {
  std::string text;
  auto put = [&](const std::string& name, auto value) {
    text += name + ' ' + std::to_string(value) + '\n';
  };
  auto address = [](const void* object) { return reinterpret_cast<std::uintptr_t>(object); };
  put("slabs", address(&scheduler.stacks().slabs_));
  put("carriers", address(&scheduler.shared_));
  put("registers", SavedRegisters::offset());
  put("stack.bytes", sizeof(Stack));
  put("fiber.open", unsigned{Parker::open});

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"  // None has a virtual base.
  put("slab.stacks", offsetof(StackSlab, stacks));
  put("stack.pointer", offsetof(Stack, context.stackPointer));
  put("stack.threadPointer", offsetof(Stack, context.threadPointer));
  put("stack.suspendSeq", offsetof(Stack, context.suspendSeq));
  put("stack.hibernated", offsetof(Stack, hibernated));
  put("stack.owner", offsetof(Stack, owner));
  put("fiber.id", offsetof(Fiber, number));
  put("fiber.name", offsetof(Fiber, name_));
  put("fiber.label", offsetof(Fiber, label_));
  put("fiber.carrier", offsetof(Fiber, core_));
  // Fiber's own state_ hides the Parker's, and Clang takes no qualified name here.
  put("fiber.state",
      offsetof(Fiber, reason_) - offsetof(Parker, reason_) + offsetof(Parker, state_));
  put("fiber.reason", offsetof(Fiber, reason_));
  put("core.carrier", offsetof(CoreShared, carrier_));
  put("carrier.osThread", offsetof(Carrier, osThread_));
#pragma GCC diagnostic pop

  for (std::size_t i = 0; i < waitReasonCount; ++i) {
    text += "reason." + std::to_string(i) + ' ' + toString(static_cast<WaitReason>(i)) + '\n';
  }
  weftDebuggerLayout = strdup(text.c_str());
}

}  // namespace weft::detail
