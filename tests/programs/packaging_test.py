"""A user's program against Weft from a release archive and from git, through each kind of package.

The libraries are compiled once, from the archive. The subprojects link copies of them.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from installed import SOURCE, output_of

PROGRAM = """
#include <thread>
#include <weft/weft.hpp>
int main() {
  weft::configure({.carriers = 1, .maxSpareCarriers = 0});
  std::atomic<bool> ran = false;
  auto sleeper = weft::async([&] { while (!ran) std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  weft::async([&] { ran = true; }).get();
  sleeper.get();
}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(weft 0.3 REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user weft::weft)
"""
MESON = """
project('user', 'cpp', default_options: 'cpp_std=c++20')
executable('user', 'main.cpp', dependencies: dependency('weft'))
"""
LIBRARY_ONLY = ["-Dauto_features=disabled", "-Dbuildtype=plain"]


class Packaging(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)
        cls.url = f"file://{SOURCE}"
        cls.clone = cls.root / "clone"
        output_of("git", "-c", "advice.detachedHead=false", "clone", "-q", cls.url, cls.clone)
        output_of("meson", "setup", cls.root / "dist", cls.clone, *LIBRARY_ONLY)
        output_of("meson", "dist", "-C", cls.root / "dist", "--no-tests", "--formats", "gztar")
        cls.archive = next(cls.root.glob("dist/meson-dist/*.tar.gz"))
        output_of("tar", "-C", cls.root, "-xf", cls.archive)
        cls.unpacked = cls.root / cls.archive.name.removesuffix(".tar.gz")
        cls.prefix, cls.build = cls.root / "prefix", cls.root / "build"
        output_of("meson", "setup", cls.build, cls.unpacked, *LIBRARY_ONLY, "--prefix", cls.prefix, "--libdir", "lib")
        output_of("meson", "install", "-C", cls.build)

    def project(self, name, files):
        folder = self.root / name
        for path, text in {"main.cpp": PROGRAM, **files}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder

    def assert_parks(self, program, static, **environment):
        self.assertEqual("[libweft.so.0.3]" in output_of("readelf", "-d", program), not static)
        subprocess.run([program], check=True, timeout=60, env={**os.environ, **environment})

    def test_installed_from_the_archive(self):
        prefix = self.prefix
        for static in [False, True]:
            folder = self.project(f"installed-{static}", {"CMakeLists.txt": CMAKE})
            output_of("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWEFT_STATIC={static}")
            output_of("cmake", "--build", folder / "build")
            self.assert_parks(folder / "build/user", static)

            flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", *["--static"] * static, "weft",
                                          env={**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}))
            output_of("c++", "-std=c++20", folder / "main.cpp", "-o", folder / "user",
                      *["-Wl,-Bstatic"] * static, *flags, "-Wl,-Bdynamic")
            self.assert_parks(folder / "user", static, LD_LIBRARY_PATH=str(prefix / "lib"))

    def check_subproject(self, name, wrap, static):
        folder = self.project(name, {"meson.build": MESON, "subprojects/weft.wrap":
                                     wrap + "\n[provide]\ndependency_names = weft, weft-core\n"})
        (folder / "subprojects/packagefiles").mkdir()
        (folder / "subprojects/packagefiles" / self.archive.name).symlink_to(self.archive)
        output_of("meson", "setup", folder / "build", folder, *LIBRARY_ONLY, "--force-fallback-for=weft",
                  f"-Dweft:default_library={'static' if static else 'shared'}")
        build = folder / "build"
        subproject = next(build.glob("subprojects/weft*"))
        for library in self.build.rglob("libweft*"):
            if library.is_file() and library.parent.suffix != ".p":
                copy = subproject / library.relative_to(self.build)
                if not copy.is_symlink():  # Meson has made some of the links.
                    shutil.copy(library, copy)
        output_of("ninja", "-C", build, "user.p/main.cpp.o")
        output_of(output_of("ninja", "-C", build, "-t", "commands", "-s", "user"), shell=True, cwd=build)
        self.assert_parks(folder / "build/user", static)

    def test_a_clone_has_the_same_files_as_the_archive(self):
        output_of("diff", "--recursive", "--exclude=.git", self.clone, self.unpacked)

    def test_a_shared_subproject_from_the_archive(self):
        self.check_subproject("shared", f"[wrap-file]\ndirectory = {self.unpacked.name}\nsource_filename = {self.archive.name}", False)

    def test_a_static_subproject_from_git(self):
        self.check_subproject("static", f"[wrap-git]\nurl = {self.url}\nrevision = head", True)
