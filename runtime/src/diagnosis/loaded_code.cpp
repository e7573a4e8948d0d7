#include "loaded_code.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <sstream>

#include "proc_file.hpp"
#include "sched/src/os_thread.hpp"

namespace weft::detail {
namespace {

// On a thread of its own, since the thread that a dump is about may be stuck inside the loader.
const Libdw& loadedLibdw() {
  static const auto* const library = [] {
    const auto load = std::make_shared<std::packaged_task<Libdw()>>([] { return Libdw(); });
    auto result = std::make_unique<std::shared_future<Libdw>>(load->get_future());
    startBareOsThread("weft-libdw", [load] { (*load)(); }).detach();
    return result.release();
  }();
  if (library->wait_for(std::chrono::seconds(2)) != std::future_status::ready) {
    throw std::runtime_error("the dynamic loader is busy");
  }
  return library->get();
}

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

bool isSchedulers(const StackFrame& frame) {
  static constexpr std::array<std::string_view, 11> prefixes{"weftJump",
                                                             "weftFiberEntry",
                                                             "weftEnterFiber",
                                                             "weft::detail::ContextSwitcher::",
                                                             "weft::detail::Carrier::",
                                                             "weft::detail::Parker::",
                                                             "bool weft::detail::waitIn<",
                                                             "weft::detail::Task::run(",
                                                             "weft::detail::ExecutorTask::run(",
                                                             "weft::detail::MeteredTask::run(",
                                                             "non-virtual thunk to weft::detail::"};
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return frame.function.starts_with(prefix); });
}

}  // namespace

// The usual search for separate debugging files would also ask debuginfod's servers.
LoadedCode::LoadedCode()
    : libdw_(loadedLibdw()),
      callbacks_{libdw_.dwfl_linux_proc_find_elf, libdw_.dwfl_build_id_find_debuginfo, nullptr,
                 nullptr},
      session_(libdw_.dwfl_begin(&callbacks_), libdw_.dwfl_end) {
  if (!session_) throw std::bad_alloc();
  reportModules();
}

// As dwfl_linux_proc_report, but for its use of stdio. A module is a run of mappings of one file.
void LoadedCode::reportModules() {
  std::istringstream maps(readProcFile("/proc/thread-self/maps"));
  if (maps.view().empty()) throw std::runtime_error("/proc cannot be read");
  std::string module;
  Dwarf_Addr moduleStart = 0;
  Dwarf_Addr moduleEnd = 0;
  auto finishModule = [&] {
    if (!module.empty())
      libdw_.dwfl_report_module(session(), module.c_str(), moduleStart, moduleEnd);
  };
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find('/');
    const bool vdso = line.ends_with("[vdso]");
    if (path == std::string::npos && !vdso) continue;
    const std::string name = vdso ? "[vdso: " + std::to_string(getpid()) + "]" : line.substr(path);
    if (name != module) {
      finishModule();
      module = name;
      moduleStart = std::stoull(line, nullptr, 16);
    }
    moduleEnd = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
  }
  finishModule();
  libdw_.dwfl_report_end(session(), nullptr, nullptr);
}

std::vector<StackFrame> LoadedCode::describe(std::span<const std::uintptr_t> calls) {
  std::vector<const std::vector<StackFrame>*> levels;
  for (const std::uintptr_t call : calls)
    levels.push_back(&framesAt(levels.empty() ? call : call - 1));
  auto hidden = [](const auto* level) { return isSchedulers(level->back()); };
  levels.erase(levels.begin(), std::find_if_not(levels.begin(), levels.end(), hidden));
  while (!levels.empty() && hidden(levels.back())) levels.pop_back();

  std::vector<StackFrame> frames;
  for (const auto* level : levels) frames.insert(frames.end(), level->begin(), level->end());
  return frames;
}

// The last is the function that the linker knows.
const std::vector<StackFrame>& LoadedCode::framesAt(std::uintptr_t address) {
  std::vector<StackFrame>& frames = known_[address];
  if (!frames.empty()) return frames;
  StackFrame& frame = frames.emplace_back();
  frame.address = address;
  Dwfl_Module* module = libdw_.dwfl_addrmodule(session(), address);
  if (!module) return frames;

  Dwarf_Addr start = 0;
  frame.module =
      libdw_.dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  frame.address -= start;
  frame.function = demangled(libdw_.dwfl_module_addrname(module, address));

  Dwarf_Addr bias = 0;
  if (!libdw_.dwfl_module_getdwarf(module, &bias)) return frames;
  if (!units_.contains(module)) units_.emplace(module, DieIndex::ofUnits(libdw_, module));
  std::optional<Dwarf_Die> unit = units_.at(module).find(address - bias);
  Dwarf_Line* line = unit ? libdw_.dwarf_getsrc_die(&*unit, address - bias) : nullptr;
  if (const char* file = libdw_.dwarf_linesrc(line, nullptr, nullptr)) {
    frame.file = file;
    libdw_.dwarf_lineno(line, &frame.line);
    addInlined(*unit, address - bias, frames);
  }
  return frames;
}

// Each inlined call splits the last frame in two: the callee keeps the line, and the caller gets
// that of the call.
void LoadedCode::addInlined(Dwarf_Die& unit, Dwarf_Addr address, std::vector<StackFrame>& frames) {
  Dwarf_Files* files = nullptr;
  if (libdw_.dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;

  Dwarf_Attribute attribute;
  for (Dwarf_Die scope : inlinedCallsAt(unit, address)) {
    auto text = [&](unsigned name) {
      return libdw_.dwarf_formstring(libdw_.dwarf_attr_integrate(&scope, name, &attribute));
    };
    auto number = [&](unsigned name) {
      Dwarf_Word value = 0;
      libdw_.dwarf_formudata(libdw_.dwarf_attr_integrate(&scope, name, &attribute), &value);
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
}

// Innermost first.
std::vector<Dwarf_Die> LoadedCode::inlinedCallsAt(Dwarf_Die& unit, Dwarf_Addr address) {
  if (!functions_.contains(unit.cu))
    functions_.emplace(unit.cu, DieIndex::ofFunctions(libdw_, unit));
  std::optional<Dwarf_Die> function = functions_.at(unit.cu).find(address);

  std::vector<Dwarf_Die> calls;
  Dwarf_Die scope;
  for (bool more = function && libdw_.dwarf_child(&*function, &scope) == 0; more;) {
    const bool inside = libdw_.dwarf_haspc(&scope, address) == 1;
    if (inside && libdw_.dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
      calls.insert(calls.begin(), scope);
    more = (inside ? libdw_.dwarf_child : libdw_.dwarf_siblingof)(&scope, &scope) == 0;
  }
  return calls;
}

}  // namespace weft::detail
