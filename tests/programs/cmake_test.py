"""A user's CMake project that builds Weft along with itself. Only one of the tests compiles."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from installed import SOURCE, output_of
from service import without_stall_reports

FETCH_CONTENT = f"""
include(FetchContent)
FetchContent_Declare(weft SOURCE_DIR "{SOURCE}")
FetchContent_MakeAvailable(weft)
"""
ADD_SUBDIRECTORY = f'add_subdirectory("{SOURCE}" weft)\n'

# One carrier and no spare, so this ends only if the read parks.
WORK = """
#include <unistd.h>
#include <weft/configure.hpp>
#include <weft/virtual_thread.hpp>
int work() {
  weft::configure({.carriers = 1, .maxSpareCarriers = 0});
  int ends[2];
  char byte = 1;
  if (pipe(ends) != 0) return 1;
  weft::startVirtual([&] {
    weft::startVirtual([&] { write(ends[1], "", 1); });
    read(ends[0], &byte, 1);
  }).join();
  return byte;
}
"""
PROGRAMS = """
add_library(work OBJECT work.cpp)
set_target_properties(work PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(work weft::weft)
add_library(main OBJECT main.cpp)
add_link_options(-Wl,--as-needed)

add_executable(direct)
target_link_libraries(direct main work)

add_library(public SHARED $<TARGET_OBJECTS:work>)
target_link_libraries(public PUBLIC weft::weft)
add_executable(behind-public)
target_link_libraries(behind-public main public)

add_library(private SHARED $<TARGET_OBJECTS:work>)
target_link_libraries(private PRIVATE weft::weft)
add_executable(behind-private)
target_link_libraries(behind-private main private weft::weft)

set_target_properties(direct PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS direct)
install(IMPORTED_RUNTIME_ARTIFACTS weft::weft weft::core DESTINATION lib)
"""
LIST_TARGETS = """
get_directory_property(targets DIRECTORY "${weft_SOURCE_DIR}" IMPORTED_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  get_target_property(options ${target} INTERFACE_COMPILE_OPTIONS)
  message(STATUS "${target} links ${links}")
  message(STATUS "${target} compiles with ${options}")
endforeach()
"""


class CMakeParent(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="a project ")
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.build = self.root / "build"

    def configure(self, text, *options):
        (self.root / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.21)\nproject(user CXX)\n" + text)
        return subprocess.run(["cmake", "-S", self.root, "-B", self.build, *options], capture_output=True, text=True)

    def test_standard_calls_park_in_a_program_and_behind_its_shared_libraries(self):
        (self.root / "work.cpp").write_text(WORK)
        (self.root / "main.cpp").write_text("int work();\nint main() { return work(); }\n")
        result = self.configure(FETCH_CONTENT + PROGRAMS, "-GNinja")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        output_of("cmake", "--build", self.build)
        self.assertEqual(sorted(file.name for file in self.build.rglob("libweft*.so") if file.exists()),
                         ["libweft-core.so", "libweft.so"])

        def assert_parks(program):
            result = subprocess.run([program], capture_output=True, text=True, timeout=120)
            self.assertEqual((result.returncode, without_stall_reports(result.stderr)), (0, ""), program)

        for name in ["direct", "behind-public", "behind-private"]:
            assert_parks(self.build / name)
        output_of("cmake", "--install", self.build, "--prefix", self.root / "prefix")
        self.build.rename(self.root / "moved")
        assert_parks(self.root / "prefix/bin/direct")

    def test_every_library_is_a_target_with_the_parents_compiler_flags_and_build_type(self):
        result = self.configure(ADD_SUBDIRECTORY + LIST_TARGETS, "-DCMAKE_CXX_COMPILER=clang++-19", "-DWEFT_STATIC=ON",
                                "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS=-DOF_THE_PARENT -O0")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        links = {name: items.split(";") for name, items in re.findall(r"weft::(\S+) links (.*)", result.stdout)}
        packages = Path(os.environ["BUILD"]).glob("meson-private/weft*.pc")
        self.assertEqual(set(links), {package.stem.removeprefix("weft-") for package in packages})
        self.assertLessEqual({"weft::core", "-lssl", "-luring"}, set(links["tls"]))
        self.assertRegex(result.stdout, "weft::core compiles with .*-fstack-clash-protection")
        self.assertNotIn("-isystem", result.stdout)

        commands = json.loads((self.build / "weft/meson/compile_commands.json").read_text())
        command = next(entry["command"] for entry in commands if entry["output"].startswith("libweft-core"))
        self.assertRegex(command, r"^\S*clang\+\+-19 .* -O3 .*-DOF_THE_PARENT")
        self.assertNotIn("-O0", command)

    def test_a_missing_meson_is_named(self):
        result = self.configure("set(CMAKE_FIND_ROOT_PATH ${CMAKE_SOURCE_DIR})\n"
                                "set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)\n" + ADD_SUBDIRECTORY)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(" ".join(result.stderr.split()), "needs meson, which was not found.*WEFT_MESON")
