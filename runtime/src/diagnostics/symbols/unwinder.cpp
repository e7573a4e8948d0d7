#include "unwinder.hpp"

#include <unistd.h>

namespace weft::detail {
namespace {

constexpr std::size_t maxCalls = 128;
constexpr std::size_t maxReadsPerCall = 32;
constexpr std::size_t maxPatternsOfOneDepth = 32;

// DWARF's numbers.
#if defined(__x86_64__)
constexpr int framePointerRegister = 6;
constexpr int stackPointerRegister = 7;
constexpr int returnAddressRegister = 16;
#else
constexpr int framePointerRegister = 29;
constexpr int stackPointerRegister = 31;
constexpr int returnAddressRegister = 30;
#endif

}  // namespace

Unwinder::Unwinder(LoadedCode& code) : code_(code) {
  offsetsRead_.reserve(maxCalls * maxReadsPerCall);
  calls_.reserve(maxCalls);
  static constexpr Dwfl_Thread_Callbacks callbacks{
      .next_thread = [](Dwfl*, void*, void**) -> pid_t { return 0; },
      .get_thread =
          [](Dwfl*, pid_t, void* self, void** forThread) {
            *forThread = self;
            return true;
          },
      .memory_read = [](Dwfl*, Dwarf_Addr address, Dwarf_Word* word,
                        void* self) { return static_cast<Unwinder*>(self)->read(address, *word); },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* self) {
            return static_cast<Unwinder*>(self)->setRegisters(thread);
          },
      .detach = nullptr,
      .thread_detach = nullptr};
  if (!code.libdw().dwfl_attach_state(code.session(), nullptr, getpid(), &callbacks, this)) {
    throw std::runtime_error(code.libdw().dwfl_errmsg(-1));
  }
}

bool Unwinder::read(Dwarf_Addr address, Dwarf_Word& word) noexcept {
  const std::size_t offset = (address - image_->start) / sizeof word;
  if (offset >= image_->words.size() || offsetsRead_.size() == offsetsRead_.capacity())
    return false;
  offsetsRead_.push_back(offset);
  word = image_->words[offset];
  return true;
}

bool Unwinder::setRegisters(Dwfl_Thread* thread) const noexcept {
  auto set = [&](int number, Dwarf_Word value) {
    return value == 0 || code_.libdw().dwfl_thread_state_registers(thread, number, 1, &value);
  };
  code_.libdw().dwfl_thread_state_register_pc(thread, image_->pc);
  return set(stackPointerRegister, image_->sp) && set(framePointerRegister, image_->framePointer) &&
         set(returnAddressRegister, image_->linkRegister);
}

Unwinder::Pattern Unwinder::walk(const StackImage& image) {
  image_ = &image;
  offsetsRead_.clear();
  calls_.clear();
  auto note = [](Dwfl_Frame* frame, void* data) -> int {
    auto& self = *static_cast<Unwinder*>(data);
    Dwarf_Addr pc = 0;
    if (!self.code_.libdw().dwfl_frame_pc(frame, &pc, nullptr)) return DWARF_CB_ABORT;
    self.calls_.push_back(pc);
    return self.calls_.size() < maxCalls ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  code_.libdw().dwfl_getthread_frames(code_.session(), 1, note, this);

  Pattern pattern{.returnAddresses = {}, .calls = &*distinct_.insert(calls_).first};
  for (const std::size_t offset : offsetsRead_) {
    if (std::find(calls_.begin(), calls_.end(), image.words[offset]) != calls_.end()) {
      pattern.returnAddresses.emplace_back(offset, image.words[offset]);
    }
  }
  return pattern;
}

Unwinder::Calls Unwinder::unwind(const StackImage& image) {
  if (image.words.empty()) return nullptr;
  // A thread that was interrupted may have a return address in a register.
  if (!image.suspended) return walk(image).calls;

  std::vector<Pattern>& alike = patterns_[{image.pc, image.words.size()}];
  auto match = std::find_if(alike.begin(), alike.end(), [&](const Pattern& pattern) {
    return std::all_of(pattern.returnAddresses.begin(), pattern.returnAddresses.end(),
                       [&](const auto& known) { return image.words[known.first] == known.second; });
  });
  if (match == alike.end()) {
    if (alike.size() == maxPatternsOfOneDepth) alike.pop_back();
    match = alike.insert(alike.end(), walk(image));
  }
  std::rotate(alike.begin(), match, match + 1);
  return alike.front().calls;
}

}  // namespace weft::detail
