#include "signal_frame.hpp"

#include <bit>
#include <cstring>

namespace weft::detail {
namespace {

constexpr std::uintptr_t redZone = 128;
constexpr std::uintptr_t frameAlignment = 64;  // That of the vector registers' save area.
constexpr std::uintptr_t roomForSwitching = 2048;

template <class T>
T* moved(T* pointer, std::uintptr_t distance) noexcept {
  return std::bit_cast<T*>(reinterpret_cast<std::uintptr_t>(pointer) + distance);
}

}  // namespace

const void* SignalFrame::instruction() const noexcept {
#if defined(__x86_64__)
  return std::bit_cast<const void*>(context_.uc_mcontext.gregs[REG_RIP]);
#else
  return std::bit_cast<const void*>(context_.uc_mcontext.pc);
#endif
}

bool SignalFrame::divert(std::span<std::byte> stack, void (*call)(ucontext_t&) noexcept) noexcept {
  mcontext_t& registers = context_.uc_mcontext;
#if defined(__x86_64__)
  const auto sp = static_cast<std::uintptr_t>(registers.gregs[REG_RSP]);
  const auto begin = reinterpret_cast<std::uintptr_t>(&context_) - sizeof restorer_;
#else
  const std::uintptr_t sp = registers.sp;
  const auto begin = reinterpret_cast<std::uintptr_t>(&information_);
#endif
  const auto alternate = reinterpret_cast<std::uintptr_t>(context_.uc_stack.ss_sp);
  if (begin - alternate >= context_.uc_stack.ss_size) return false;
  const std::size_t size = alternate + context_.uc_stack.ss_size - begin;
  const std::uintptr_t room = sp - reinterpret_cast<std::uintptr_t>(stack.data());
  if (room > stack.size() || room < redZone + size + frameAlignment + roomForSwitching)
    return false;

  const std::uintptr_t distance = (sp - redZone - size - begin) & ~(frameAlignment - 1);
  std::memcpy(std::bit_cast<void*>(begin + distance), std::bit_cast<const void*>(begin), size);
  ucontext_t* copy = moved(&context_, distance);

#if defined(__x86_64__)
  constexpr greg_t directionAndAlignmentFlags = 0x400 | 0x40000;
  copy->uc_mcontext.fpregs = moved(registers.fpregs, distance);
  registers.fpregs = nullptr;  // `call` gets the floating-point state that any handler does.
  registers.gregs[REG_EFL] &= ~directionAndAlignmentFlags;
  registers.gregs[REG_RSP] = std::bit_cast<greg_t>(begin + distance);
  registers.gregs[REG_RDI] = reinterpret_cast<greg_t>(copy);
  registers.gregs[REG_RIP] = reinterpret_cast<greg_t>(call);
#else
  // Long vector registers overflow into an area that one of the frame's records points to.
  for (auto* record = reinterpret_cast<_aarch64_ctx*>(copy->uc_mcontext.__reserved); record->magic;
       record = moved(record, record->size)) {
    if (record->magic == EXTRA_MAGIC) reinterpret_cast<extra_context*>(record)->datap += distance;
  }
  registers.sp = begin + distance;
  registers.regs[0] = reinterpret_cast<std::uintptr_t>(copy);
  registers.regs[30] = reinterpret_cast<std::uintptr_t>(restorer_);
  registers.pc = reinterpret_cast<std::uintptr_t>(call);
#endif
  return true;
}

}  // namespace weft::detail
