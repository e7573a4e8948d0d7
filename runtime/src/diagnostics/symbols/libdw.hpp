#pragma once

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <link.h>

#include <stdexcept>
#include <string>

namespace weft::detail {

/// elfutils' libdw. It is loaded for the first stack that is shown, so programs do not link it.
class Libdw {
 public:
  /// Throws `std::runtime_error` if it cannot be loaded.
  Libdw() = default;

 private:
  static void* open() {
    if (_r_debug.r_ldbase == 0) throw std::runtime_error("the program is linked statically");
    return found(dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL));
  }

  static void* found(void* address) {
    if (!address) throw std::runtime_error(dlerror());
    return address;
  }

  void* library_ = open();

 public:
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_LOAD(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(found(dlsym(library_, #name)))
  WEFT_LOAD(dwfl_begin);
  WEFT_LOAD(dwfl_end);
  WEFT_LOAD(dwfl_errmsg);
  WEFT_LOAD(dwfl_report_end);
  WEFT_LOAD(dwfl_report_module);
  WEFT_LOAD(dwfl_linux_proc_find_elf);
  WEFT_LOAD(dwfl_build_id_find_debuginfo);
  WEFT_LOAD(dwfl_attach_state);
  WEFT_LOAD(dwfl_getthread_frames);
  WEFT_LOAD(dwfl_frame_pc);
  WEFT_LOAD(dwfl_thread_state_registers);
  WEFT_LOAD(dwfl_thread_state_register_pc);
  WEFT_LOAD(dwfl_addrmodule);
  WEFT_LOAD(dwfl_module_info);
  WEFT_LOAD(dwfl_module_addrname);
  WEFT_LOAD(dwfl_module_getdwarf);
  WEFT_LOAD(dwfl_module_nextcu);
  WEFT_LOAD(dwarf_cu_info);
  WEFT_LOAD(dwarf_ranges);
  WEFT_LOAD(dwarf_getsrc_die);
  WEFT_LOAD(dwarf_linesrc);
  WEFT_LOAD(dwarf_lineno);
  WEFT_LOAD(dwarf_getfuncs);
  WEFT_LOAD(dwarf_haspc);
  WEFT_LOAD(dwarf_child);
  WEFT_LOAD(dwarf_siblingof);
  WEFT_LOAD(dwarf_tag);
  WEFT_LOAD(dwarf_attr_integrate);
  WEFT_LOAD(dwarf_formstring);
  WEFT_LOAD(dwarf_formudata);
  WEFT_LOAD(dwarf_getsrcfiles);
  WEFT_LOAD(dwarf_filesrc);
  // NOLINTEND(bugprone-macro-parentheses)
#undef WEFT_LOAD
};

}  // namespace weft::detail
