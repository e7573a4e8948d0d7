"""Installs Weft outside the checkout, and builds programs against it through pkg-config."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from service import without_stall_reports

SOURCE = Path(__file__).resolve().parents[2]


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)
        output_of("meson", "install", "-C", os.environ["BUILD"], "--no-rebuild", "--destdir", cls.root)
        pc_folder = next(cls.root.rglob("weft.pc")).parent
        cls.environment = {**os.environ, "PKG_CONFIG_PATH": str(pc_folder),
                           "PKG_CONFIG_SYSROOT_DIR": str(cls.root),
                           "LD_LIBRARY_PATH": str(pc_folder.parent)}
        cls.libraries = pc_folder.parent

    def flags(self, package, *kinds):
        return shlex.split(output_of("pkg-config", *kinds, package, env=self.environment))

    def build(self, source, package, *extra, compiler="c++"):
        program = self.root / self.id()
        output_of(compiler, "-std=c++20", "-Wall", "-Wextra", "-Werror", *extra, source, "-o", program,
                  *self.flags(package, "--cflags", "--libs"))
        return program

    def run_program(self, *command, cwd=None, **environment):
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=cwd,
                                env={**self.environment, **environment})
        result.stderr = without_stall_reports(result.stderr)
        return result

    def run_in_both_modes(self, *command, **options):
        """The results as the machine is, and with io_uring refused."""
        return [self.run_program(*wrapper, *command, **options) for wrapper in ([], [os.environ["WITHOUT_IO_URING"]])]
