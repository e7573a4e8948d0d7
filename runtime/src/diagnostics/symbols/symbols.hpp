#pragma once

#include <unordered_map>
#include <weft/thread_dump.hpp>

#include "die_index.hpp"

namespace weft::detail {

/// Turns addresses into functions, files and lines. It must not outlive the modules' session.
class Symbols {
 public:
  explicit Symbols(const Libdw& libdw) noexcept : libdw_(libdw) {}

  /// The inlined calls, innermost first, and then the function that the linker knows. `module` is
  /// null if none has the address.
  std::vector<StackFrame> framesAt(Dwfl_Module* module, std::uintptr_t address);

 private:
  void addSource(Dwarf_Die unit, Dwarf_Addr address, std::vector<StackFrame>& frames);
  void addCaller(Dwarf_Die call, Dwarf_Files* files, std::vector<StackFrame>& frames) const;
  std::vector<Dwarf_Die> inlinedCallsAt(Dwarf_Die function, Dwarf_Addr address) const;

  const Libdw& libdw_;
  std::unordered_map<const Dwfl_Module*, DieIndex> units_;
  std::unordered_map<const Dwarf_CU*, DieIndex> functions_;
};

}  // namespace weft::detail
