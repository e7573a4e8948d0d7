"""A user's program under Valgrind, with the ordinary libraries and no suppressions."""

import installed
from installed import SOURCE, output_of


class Valgrind(installed.Installed):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # Valgrind and dumps spend most of their time on reading this.
        output_of("strip", "--strip-debug", *cls.libraries.glob("libweft*.so.*.*.*"))

    def under_valgrind(self, *command):
        return self.run_program("valgrind", "--quiet", *command, cwd=self.root, WEFT_CARRIERS="2")

    def test_reports_the_planted_bugs_and_nothing_else(self):
        compiled = self.root / "program.o"
        output_of("c++", "-std=c++20", "-c", SOURCE / "tests/programs/valgrind_program.cpp", "-o", compiled,
                  *self.flags("weft-core", "--cflags"))
        for package in ["weft-core", "weft"]:
            program = self.build(compiled, package, "-Wl,--no-as-needed")
            result = self.under_valgrind("--leak-check=full", program)
            self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "done\n", ""), package)

        result = self.under_valgrind("--tool=none", program)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "done\n", ""))

        report = self.under_valgrind(program, "bugs").stderr
        self.assertRegex(report, r"Invalid read of size 4\n.* at .*plantedBugs")
        self.assertRegex(report, r"depends on uninitialised value.*\n.* at .*plantedBugs")
