"""The files and lines in dumps, under the ways in which programs are compiled and linked."""

import re

import installed

HEAD = """#include <cstdio>
#include <weft/latch.hpp>
#include <weft/thread_dump.hpp>
#include <weft/virtual_thread.hpp>
weft::Latch gate(1);
[[gnu::always_inline]] inline void inner() { gate.wait(); std::puts("passed"); }
[[gnu::noinline]] void outer() { inner(); }
int main() {
  const auto thread = weft::startVirtual(outer);
  std::string dump;
  while ((dump = weft::threadDump()).find("a latch") == dump.npos) {}
  std::fputs(dump.c_str(), stdout);
  gate.countDown();
  thread.join();
}
"""
UNUSED = "volatile int sink;\nvoid unused() {\n" + "sink = 1;\n" * 5000 + "}\n"


class Symbols(installed.Installed):
    def own_frames(self, text, *flags, deployed=False):
        source = self.root / "source.cpp"
        source.write_text(text)
        program = self.build(source, "weft", "-O2", "-g", *flags)
        for split in self.root.glob("*.dwo") if deployed else []:
            split.unlink()
        result = self.run_program(program)
        self.assertEqual(result.returncode, 0)
        return re.findall(r"at (inner|outer).*[/(](?:source.cpp:(\d+)|.*\+0x\w+)\)\n", result.stdout)

    def test_split_dwarf_has_the_inlined_calls(self):
        self.assertEqual(self.own_frames(HEAD, "-gsplit-dwarf"), [("inner", "6"), ("outer", "7")])

    def test_no_line_of_a_dropped_function_is_given_for_another(self):
        frames = self.own_frames(HEAD + UNUSED, "-ffunction-sections", "-Wl,--gc-sections")
        self.assertEqual(frames, [("inner", ""), ("outer", "7")])
        frames = self.own_frames(HEAD + UNUSED, "-ffunction-sections", "-Wl,--gc-sections", "-gsplit-dwarf", deployed=True)
        self.assertEqual(frames, [("outer", "")])
