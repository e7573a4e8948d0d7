"""Runs the health checker as its users do."""

import os
import re
import resource
import subprocess
import tempfile
import unittest

from loopback_targets import LoopbackTargets


def check(*arguments, file=None, **options):
    with tempfile.NamedTemporaryFile(suffix="-targets.txt") as targets:
        if file is not None:
            targets.write(file)
            targets.flush()
            arguments += ("--file", targets.name)
        return subprocess.run([os.environ["HEALTH_CHECK"], *arguments], capture_output=True, text=True,
                              timeout=120, env={**os.environ, "WEFT_CARRIERS": "2"}, **options)


def states(output):
    return re.findall(r"^  (up|DOWN) +(\S+)", output, re.MULTILINE)


class HealthCheck(unittest.TestCase):
    def assert_refused(self, result, *phrases):
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)

    def test_the_demo_shows_a_target_go_down_and_ends(self):
        result = check()
        self.assertEqual(result.returncode, 0, result.stderr)
        stopped = re.search(r"^stopping (\S+)$", result.stdout, re.MULTILINE)[1]
        history = [state for state, target in states(result.stdout) if target == stopped]
        self.assertEqual((history[:2], history[-1]), (["up", "up"], "DOWN"))
        self.assertEqual(result.stdout.count("(went down)"), 1)
        self.assertEqual(result.stdout.count("on 5 OS threads"), 4)

    def test_tells_up_from_refused_and_silent(self):
        with LoopbackTargets() as make:
            up, refusing, silent = make.up(), make.refusing(), make.silent()
            named = up.replace("127.0.0.1", "localhost")
            result = check("-n1", "-t1", up, named, refusing, silent)
        self.assertEqual(states(result.stdout),
                         [("up", up), ("up", named), ("DOWN", refusing), ("DOWN", silent)])
        self.assertRegex(result.stdout, f"{refusing} .* ms  Connection refused")
        self.assertRegex(result.stdout, f"{silent} .* ms  Connection timed out")

    def test_reads_a_file_however_it_was_saved(self):
        with LoopbackTargets() as make:
            a, b = make.up(), make.refusing()
            for text in [f"{a}\n{b}\n", f"{a}\r\n{b}\r\n", f"{a}\r{b}", f"\ufeff{a}\n{b}",
                         f"# databases\n\n  {a}\t\n \n{b} # the spare\n\n"]:
                result = check("-n1", file=text.encode())
                self.assertEqual(states(result.stdout), [("up", a), ("DOWN", b)], repr(text))

    def test_names_each_bad_target_and_its_line(self):
        result = check(file=b"# list\r\nlocalhost:1\r\n\r\nnoport\r\nx:0\r\na:1, b:2\r\n\x1b[0m:1\r\n")
        self.assert_refused(result, 'targets.txt, line 4: bad target "noport": the port is missing',
                            'line 5: bad target "x:0"', 'line 6: bad target "a:1, b:2": write one',
                            r'line 7: bad target "\x1b[0m:1"')
        self.assert_refused(check("localhost:1", "[::1]"),
                            'target 2 of the command line: bad target "[::1]": the port is missing')

    def test_refuses_files_that_it_cannot_use(self):
        self.assert_refused(check("-f", "/nonexistent"), "/nonexistent: No such file")
        self.assert_refused(check("-f", "/"), "Is a directory")
        self.assert_refused(check("-f", "/dev/zero"), "at most 8 MiB")
        self.assert_refused(check(file=b"# nothing\n"), "no targets")
        self.assert_refused(check(file="localhost:1".encode("utf-16")), "save it as UTF-8")

    def test_refuses_bad_options(self):
        for option in [("--interval", "0"), ("--interval", "nan"), ("--interval", "soon"),
                       ("--timeout", "9"), ("--rounds", "0"), ("--rounds", ""), ("--verbose",)]:
            self.assert_refused(check("localhost:1", *option), option[0])

    def test_refuses_more_targets_than_it_has_descriptors(self):
        result = check(file=b"127.0.0.1:1\n" * 200,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
        self.assert_refused(result, "200 targets", "ulimit -n")

    def test_follows_five_thousand_targets_of_which_a_tenth_never_answer(self):
        with LoopbackTargets() as make:
            targets = make.fleet(5000)
            result = check("-i1", "-n3", "--changes-only", file="\n".join(targets).encode())
        self.assertEqual(states(result.stdout), [("DOWN", target) for target in targets[::10]])
        self.assertEqual(len(re.findall("4500 up, 500 down.* on 5 OS threads", result.stdout)), 3)
