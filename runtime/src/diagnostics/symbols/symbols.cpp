#include "symbols.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace weft::detail {
namespace {

std::string demangled(const char* symbol) {
  if (!symbol) return {};
  const std::string name(std::string_view(symbol).substr(0, std::string_view(symbol).find('@')));
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> readable(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, &status)
                             : nullptr,
      std::free);
  return readable ? readable.get() : name;
}

}  // namespace

std::vector<StackFrame> Symbols::framesAt(Dwfl_Module* module, std::uintptr_t address) {
  std::vector<StackFrame> frames(1);
  StackFrame& frame = frames.front();
  frame.address = address;
  if (!module) return frames;

  Dwarf_Addr start = 0;
  frame.module =
      libdw_.dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  frame.address -= start;
  frame.function = demangled(libdw_.dwfl_module_addrname(module, address));

  Dwarf_Addr bias = 0;
  if (!libdw_.dwfl_module_getdwarf(module, &bias)) return frames;
  if (!units_.contains(module)) units_.emplace(module, DieIndex::ofUnits(libdw_, module));
  if (const auto unit = units_.at(module).find(address - bias))
    addSource(*unit, address - bias, frames);
  return frames;
}

void Symbols::addSource(Dwarf_Die unit, Dwarf_Addr address, std::vector<StackFrame>& frames) {
  if (!functions_.contains(unit.cu))
    functions_.emplace(unit.cu, DieIndex::ofFunctions(libdw_, unit));
  const DieIndex& functions = functions_.at(unit.cu);

  // libdw mixes the lines of dropped code with those of the code that is at the same addresses.
  Dwarf_Line* line =
      address < functions.endOfDropped() ? nullptr : libdw_.dwarf_getsrc_die(&unit, address);
  if (const char* file = libdw_.dwarf_linesrc(line, nullptr, nullptr)) {
    frames.back().file = file;
    libdw_.dwarf_lineno(line, &frames.back().line);
  }

  const std::optional<Dwarf_Die> function = functions.find(address);
  Dwarf_Files* files = nullptr;
  if (!function || libdw_.dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;
  for (const Dwarf_Die& call : inlinedCallsAt(*function, address)) addCaller(call, files, frames);
}

// An inlined call splits the last frame in two: the callee keeps the line, and the caller gets that
// of the call.
void Symbols::addCaller(Dwarf_Die call, Dwarf_Files* files, std::vector<StackFrame>& frames) const {
  Dwarf_Attribute attribute;
  auto text = [&](unsigned name) {
    return libdw_.dwarf_formstring(libdw_.dwarf_attr_integrate(&call, name, &attribute));
  };
  auto number = [&](unsigned name) {
    Dwarf_Word value = 0;
    libdw_.dwarf_formudata(libdw_.dwarf_attr_integrate(&call, name, &attribute), &value);
    return value;
  };
  StackFrame caller = frames.back();
  const char* symbol = text(DW_AT_linkage_name);
  frames.back().function = demangled(symbol ? symbol : text(DW_AT_name));
  const char* file = libdw_.dwarf_filesrc(files, number(DW_AT_call_file), nullptr, nullptr);
  caller.file = file ? file : "";
  caller.line = static_cast<int>(number(DW_AT_call_line));
  frames.push_back(std::move(caller));
}

// Innermost first.
std::vector<Dwarf_Die> Symbols::inlinedCallsAt(Dwarf_Die function, Dwarf_Addr address) const {
  std::vector<Dwarf_Die> calls;
  Dwarf_Die scope;
  for (bool more = libdw_.dwarf_child(&function, &scope) == 0; more;) {
    const bool inside = libdw_.dwarf_haspc(&scope, address) == 1;
    if (inside && libdw_.dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
      calls.insert(calls.begin(), scope);
    more = (inside ? libdw_.dwarf_child : libdw_.dwarf_siblingof)(&scope, &scope) == 0;
  }
  return calls;
}

}  // namespace weft::detail
