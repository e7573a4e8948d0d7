#include "loaded_code.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "frame_filter.hpp"
#include "sched/src/glibc/loader_lock.hpp"
#include "sched/src/process/proc.hpp"

namespace weft::detail {
namespace {

// The thread that a dump is about may be stuck inside the loader. After a failure the next dump
// tries again.
const Libdw& loadedLibdw() {
  static constinit std::atomic<const Libdw*> loaded = nullptr;
  if (!loaded.load()) {
    const LoaderLock loader(LoaderLock::Of::libraries, std::chrono::seconds(2));
    if (loader.busy()) throw std::runtime_error("the dynamic loader is busy");
    static const Libdw library;
    loaded.store(&library);
  }
  return *loaded.load();
}

// libdw's own callback leaves the file open across exec. It is left with the vDSO and with deleted
// files, which it reads from memory, and with devices, which it leaves alone.
int openModule(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base, char** path,
               Elf** elf) {
  std::error_code unknown;
  if (name[0] == '/' && std::filesystem::is_regular_file(name, unknown)) {
    const int descriptor = open(name, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) *path = strdup(name);
    return descriptor;
  }
  return loadedLibdw().dwfl_linux_proc_find_elf(module, data, name, base, path, elf);
}

// The usual search for separate debugging files would also ask debuginfod's servers.
template <class... Arguments>
int openDebuggingFile(Arguments... arguments) {
  const int descriptor = loadedLibdw().dwfl_build_id_find_debuginfo(arguments...);
  if (descriptor >= 0) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

constexpr Dwfl_Callbacks fileFinders{openModule, openDebuggingFile, nullptr, nullptr};

bool isSchedulers(const StackFrame& frame) {
  static constexpr std::array<std::string_view, 13> prefixes{"weft::detail::jumpBalanced(",
                                                             "weft::detail::switchStacks(",
                                                             "weftFiberEntry",
                                                             "weft::detail::parkFiber(",
                                                             "weft::detail::parkIn(",
                                                             "weft::detail::ContextSwitcher::",
                                                             "weft::detail::Core::",
                                                             "weft::detail::Parker::",
                                                             "weft::detail::waitIn(",
                                                             "weft::detail::Task::run(",
                                                             "weft::detail::ExecutorTask::run(",
                                                             "weft::detail::MeteredTask::run(",
                                                             "non-virtual thunk to weft::detail::"};
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return frame.function.starts_with(prefix); });
}

}  // namespace

LoadedCode::LoadedCode()
    : libdw_(loadedLibdw()), session_(libdw_.dwfl_begin(&fileFinders), libdw_.dwfl_end) {
  if (!session_) throw std::bad_alloc();
  reportModules();
}

// As dwfl_linux_proc_report, but for its use of stdio. A module is a run of mappings of one file.
void LoadedCode::reportModules() {
  std::istringstream maps(proc::readFile("/proc/thread-self/maps"));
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

std::vector<std::uintptr_t> LoadedCode::placesToShow(std::span<const std::uintptr_t> calls) {
  std::vector<std::uintptr_t> places;
  for (const std::uintptr_t call : calls) places.push_back(places.empty() ? call : call - 1);
  auto hidden = [this](std::uintptr_t place) { return isSchedulers(framesAt(place).back()); };
  auto first = std::find_if_not(places.begin(), places.end(), hidden);
  // A preempted thread's next frame is libc's return from the signal, which may have no name.
  // The one after that has the address of an instruction, and not a return address.
  if (places.end() - first > 2 && framesAt(*first).back().function.starts_with(
                                      "weft::detail::(anonymous namespace)::yieldFromSignal(")) {
    first += 2;
    ++*first;
  }
  places.erase(places.begin(), first);
  while (!places.empty() && hidden(places.back())) places.pop_back();
  return places;
}

std::vector<StackFrame> LoadedCode::describe(std::span<const std::uintptr_t> places,
                                             Frames wanted) {
  std::vector<StackFrame> all;
  FrameFilter filter;
  for (const std::uintptr_t place : places) {
    std::ranges::copy(framesAt(place), std::back_inserter(all));
    filter.add(framesAt(place));
  }
  std::vector<StackFrame> ofProgram = std::move(filter).finish();
  // One of Weft's own threads has nothing else to show.
  return wanted == Frames::all || ofProgram.empty() ? all : ofProgram;
}

const std::vector<StackFrame>& LoadedCode::framesAt(std::uintptr_t address) {
  std::vector<StackFrame>& frames = known_[address];
  if (frames.empty())
    frames = symbols_.framesAt(libdw_.dwfl_addrmodule(session(), address), address);
  return frames;
}

}  // namespace weft::detail
