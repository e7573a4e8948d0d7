// Turns the hooks on when the library is loaded, unless they cannot work in this program.

#include <link.h>
#include <sys/auxv.h>

#include <bit>
#include <weft/detail/hook_linkage.hpp>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/base/modules.hpp"
#include "hooks/src/sync/parking_lot.hpp"

namespace weft::hooks {
namespace {

// A program that is not position-independent has a stub for a function whose address it takes.
const void* definitionOf(const char* name) noexcept {
  void* address = dlsym(RTLD_DEFAULT, name);
  Dl_info module{};
  void* symbol = nullptr;
  const bool stub = address && dladdr1(address, &module, &symbol, RTLD_DL_SYMENT) && symbol &&
                    static_cast<const ElfW(Sym)*>(symbol)->st_shndx == SHN_UNDEF;
  return stub ? dlsym(RTLD_NEXT, name) : address;
}

const char* findObstacle() noexcept {
  const Module program = Module::around(std::bit_cast<const void*>(getauxval(AT_PHDR)));
  const Module cLibrary = Module::around(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"));
  if (cLibrary.contains(dlsym(RTLD_DEFAULT, "sem_clockwait"))) {
    dlerror();
    return "this library was loaded after libc, by dlopen or as another library's dependency. "
           "Link the program itself with weft and include <weft/weft.hpp> in one of its files";
  }

  const void* allocator = definitionOf("malloc");
  const void* unwinder = definitionOf("_Unwind_Find_FDE");
  const void* sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size");
  dlerror();  // The program's next call must not see these misses.
  systemModules.libc = cLibrary;
  systemModules.loader = Module::around(std::bit_cast<const void*>(_r_debug.r_brk));
  if (!program.contains(unwinder)) systemModules.unwinder = Module::around(unwinder);
  if (Module::around(sanitizer).contains(allocator)) {
    systemModules.sanitizer = Module::around(sanitizer);
    return nullptr;
  }
  if (program.contains(allocator)) {
    return "the program has its own malloc, whose locks cannot be told from its others. "
           "Load the allocator as a shared library";
  }
  if (!cLibrary.contains(allocator)) systemModules.allocator = Module::around(allocator);
  return nullptr;
}

// A sanitizer keeps state for the OS thread between any two instructions. Valgrind has signal
// frames of its own, which cannot be moved to another stack.
bool underChecker() noexcept { return detail::hasSanitizer() || valgrind::running(); }

// Before the program's constructors, also when this is linked from an archive.
[[gnu::constructor(101)]] void start() noexcept {
  const ErrnoGuard keepErrno;
  libc();
  ParkingLot::installForkHandlers();
  const char* obstacle = findObstacle();
  if (obstacle) {
    writeDiagnostic({"standard blocking calls will hold their carrier, because ", obstacle,
                     ", or link weft-core in place of weft."});
  }
  if (!obstacle && !underChecker()) allowPreemption(isSafeToPreempt);
  activation.store(obstacle ? Activation::off : Activation::on);
}

}  // namespace

constinit std::atomic<Activation> activation{Activation::loading};
constinit SystemModules systemModules;

Module Module::around(const void* address) noexcept {
  dl_find_object found{};
  Module module;
  if (_dl_find_object(const_cast<void*>(address), &found) != 0) return module;
  module.start_ = reinterpret_cast<std::uintptr_t>(found.dlfo_map_start);
  module.size_ = reinterpret_cast<std::uintptr_t>(found.dlfo_map_end) - module.start_;
  return module;
}

void anchor() noexcept {}

WEFT_HOOK void weftHooksAreLinked() {}

}  // namespace weft::hooks
