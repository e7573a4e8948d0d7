"""The hooks under the ways in which programs are built, linked and started."""

import re
import subprocess

import installed
from installed import SOURCE, output_of

PROGRAM = SOURCE / "tests/programs/hooked_program.cpp"
MODULE = SOURCE / "tests/hooks/waiting_module.cpp"
STARTS_A_THREAD = "#include <weft/virtual_thread.hpp>\nint %s() { weft::startVirtual([] {}).join(); return 0; }\n"


class Linking(installed.Installed):
    def source(self, text, name="source.cpp"):
        path = self.root / name
        path.write_text(text)
        return path

    def module(self, source, *flags):
        path = self.root / (self.id() + ".so")
        output_of("c++", "-std=c++20", "-shared", "-fPIC", source, "-o", path, *flags)
        return path

    def assert_parks(self, *command, **environment):
        for result in self.run_in_both_modes(*command, **environment):
            self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "2 2 9 0\n", ""))

    def assert_names_the_core(self, result, reason):
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, f"^weft: .*{reason}.*link weft-core in place of weft.\n$")

    def test_fortified_with_lto_a_loaded_library_and_other_allocators(self):
        program = self.build(PROGRAM, "weft", "-O2", "-D_FORTIFY_SOURCE=2", "-flto", "-Wl,--as-needed")
        self.assertIn("__read_chk", output_of("nm", "-D", program))
        self.assert_parks(program)
        self.assert_parks(program, self.module(MODULE))
        self.assert_parks(program, LD_PRELOAD="libjemalloc.so.2", MALLOC_CONF="narenas:1")
        self.assert_parks(program, LD_PRELOAD="libtcmalloc_minimal.so.4")

    def test_under_asan(self):
        self.assert_parks(self.build(PROGRAM, "weft", "-fsanitize=address"))

    def test_under_tsan(self):
        self.assert_parks(self.build(PROGRAM, "weft", "-fsanitize=thread"))

    def test_from_the_archives_in_a_program_that_is_not_position_independent(self):
        program = self.root / "from_archives"
        output_of("c++", "-std=c++20", "-no-pie", "-fno-pie", PROGRAM, "-o", program, *self.flags("weft", "--cflags"),
                  self.libraries / "libweft.a", self.libraries / "libweft-core.a", "-lboost_context", "-luring")
        self.assert_parks(program, self.module(MODULE))

    def test_as_needed_keeps_the_hooks_of_a_program_that_names_none(self):
        source = self.source(STARTS_A_THREAD % "main")
        for package, hooked in [("weft", True), ("weft-core", False)]:
            program = self.build(source, package, "-O2", "-flto", "-Wl,--as-needed,--gc-sections")
            self.assertEqual("[libweft.so" in output_of("readelf", "-d", program), hooked)

    def test_the_core_defines_only_libcs_calls_for_a_threads_identity(self):
        symbols = output_of("nm", "-D", "--defined-only", "-j", self.libraries / "libweft-core.so").split()
        self.assertEqual([name for name in symbols if not name.startswith(("_Z", "weft"))],
                         ["gettid", "pthread_cancel", "pthread_getattr_np", "pthread_getname_np", "pthread_getschedparam",
                          "pthread_setname_np", "syscall"])

    def test_dlopen_still_searches_its_callers_run_path(self):
        library = self.module(MODULE)
        source = self.source(STARTS_A_THREAD % "unused" + '#include <dlfcn.h>\nint main() { return !dlopen("%s", RTLD_NOW); }'
                             % library.name)
        program = self.build(source, "weft", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
        self.assertEqual(self.run_program(program).returncode, 0)

    def test_a_fully_static_program_is_told_to_link_the_core(self):
        program = self.root / "static"
        source = self.source(STARTS_A_THREAD % "main")

        def link_and_run(package):
            built = subprocess.run(["c++", "-std=c++20", "-static", source, "-o", program,
                                    *self.flags(package, "--cflags", "--libs", "--static")],
                                   capture_output=True, text=True)
            return built if built.returncode else self.run_program(program)

        self.assertEqual(link_and_run("weft-core").returncode, 0)
        refused = link_and_run("weft")
        self.assertNotEqual(refused.returncode, 0)
        self.assertIn("link weft-core in place of weft", refused.stderr)

    def test_a_plugin_that_comes_after_libc_is_told_and_still_runs(self):
        plugin = self.module(self.source(STARTS_A_THREAD % "run"), *self.flags("weft", "--cflags", "--libs"))
        host = self.root / "host"
        output_of("c++", "-o", host, self.source(
            '#include <dlfcn.h>\nint main(int, char** argv) { return ((int (*)())dlsym(dlopen(argv[1], 2), "_Z3runv"))(); }'))
        self.assert_names_the_core(self.run_program(host, plugin), "loaded after libc")

    def test_a_plugins_initialiser_may_wait_for_its_executor(self):
        plugin = self.module(self.source("#include <weft/weft.hpp>\nauto pool = weft::newVirtualThreadPool();\n"
                                         "int answer = pool.submit([] { return 42; }).get();\n"),
                             *self.flags("weft-core", "--cflags", "--libs"))
        host = self.root / "c-host"
        output_of("cc", "-o", host, self.source(
            '#include <dlfcn.h>\nint main(int n, char** argv) { return *(int*)dlsym(dlopen(argv[1], 2), "answer"); }',
            "host.c"))
        loader = re.search(r"/\S*/ld-linux\S*", output_of("ldd", host))[0]
        for command in [host], [loader, host]:
            self.assertEqual(self.run_program(*command, plugin).returncode, 42)

    def test_a_program_that_has_weft_through_a_library_is_told_and_the_remedy_works(self):
        library = self.module(self.source(STARTS_A_THREAD % "run"), *self.flags("weft", "--cflags", "--libs"))
        host = "int run();\nint main() { return run(); }\n"
        program = self.build(self.source(host), "weft", "-Wl,--no-as-needed", library, "-Wl,--as-needed",
                             f"-Wl,-rpath-link,{self.libraries}")
        self.assert_names_the_core(self.run_program(program), "loaded after libc")

        program = self.build(self.source("#include <weft/weft.hpp>\n" + host), "weft", "-Wl,--no-as-needed", library,
                             "-Wl,--as-needed")
        result = self.run_program(program)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_program_with_its_own_malloc_is_told_and_still_runs(self):
        source = self.source(STARTS_A_THREAD % "main" + 'extern "C" void* __libc_malloc(size_t);\n'
                             'extern "C" void* malloc(size_t size) noexcept { return __libc_malloc(size); }')
        self.assert_names_the_core(self.run_program(self.build(source, "weft")), "its own malloc")
