"""Runs the health checker as its users do."""

import os
import re
import resource
import socket
import subprocess
import tempfile
import unittest

import servers
from loopback_targets import LoopbackTargets

# Main, two carriers and Weft's two helpers, and for a moment those that report a stall, which a crowded machine can cause.
FEW_THREADS = "on [5-9] OS threads"
ENVIRONMENT = {**os.environ, "WEFT_CARRIERS": "2", "WEFT_MAX_SPARE_CARRIERS": "0"}


def check(*arguments, file=None, **options):
    with tempfile.NamedTemporaryFile(suffix="-targets.txt") as targets:
        if file is not None:
            targets.write(file)
            targets.flush()
            arguments += ("--file", targets.name)
        return subprocess.run([os.environ["HEALTH_CHECK"], *arguments], capture_output=True, text=True,
                              timeout=120, env=ENVIRONMENT, **options)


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
        self.assertEqual(len(re.findall(FEW_THREADS, result.stdout)), 4)

    def test_tells_up_from_refused_and_silent(self):
        with LoopbackTargets() as make:
            up, refusing, silent = make.up(), make.refusing(), make.silent()
            named = up.replace("127.0.0.1", "localhost")
            result = check("-n1", "-t4", up, named, refusing, silent)
        self.assertEqual(states(result.stdout),
                         [("up", up), ("up", named), ("DOWN", refusing), ("DOWN", silent)])
        self.assertRegex(result.stdout, f"{refusing} .* ms  Connection refused")
        self.assertRegex(result.stdout, f"{silent} .* ms  Connection timed out")

    def test_once_tells_by_its_status_whether_all_are_up(self):
        with LoopbackTargets() as make:
            self.assertEqual(check("--once", "-t30", make.up()).returncode, 0)
            self.assertEqual(check("--once", "-t30", make.up(), make.refusing()).returncode, 3)
        self.assert_refused(check("--once"), "at least one target")

    def test_http_is_up_by_its_status(self):
        with LoopbackTargets() as make:
            answers = {b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n": "", b"HTTP/1.0 302 Found\r\n\r\n": "",
                       b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 503 No\r\n\r\n": "  HTTP 503",
                       b"SSH-2.0-OpenSSH\r\n\r\n": "  No HTTP answer: bad version"}
            urls = ["http://" + make.answering(answer) + "/a?b=c" for answer in answers]
            result = check("--once", "-t5", *urls, "HTTP://" + make.up())
            self.assertRegex(make.requests[0], rb"^GET /a\?b=c HTTP/1.1\r\nHost: 127.0.0.1:\d+\r\n")
        self.assertEqual(re.findall(" ms(|  .*)$", result.stdout, re.MULTILINE),
                         [*answers.values(), "  Connection timed out"])

    def test_https_verifies_the_certificate(self):
        with tempfile.TemporaryDirectory() as folder:
            certificate, key = servers.make_certificate(folder, "other.test")
            with servers.slow_web_server(certificate, key) as port:
                url = f"https://127.0.0.1:{port}"
                result = check("--once", "-t30", "--ca-file", certificate, url, url.replace("127.0.0.1", "localhost"))
                self.assertRegex(result.stdout, "\n  up .*\n  DOWN .*hostname mismatch\n")
                self.assertIn("self-signed certificate", check("--once", "-t30", url).stdout)
        self.assert_refused(check("--ca-file", "/nonexistent", url), "/nonexistent")

    def test_udp_is_up_if_it_answers_even_after_a_loss(self):
        with LoopbackTargets() as make:
            targets = [make.udp(answering=1), make.udp(answering=2), make.udp(answering=None), make.refusing_udp()]
            result = check("--once", "-t5", "--udp-message", "hello", *("udp://" + each for each in targets))
            self.assertEqual(set(make.requests), {b"hello"})
        self.assertEqual(re.findall(" ms(|  .*)$", result.stdout, re.MULTILINE),
                         ["", "", "  No reply", "  Connection refused"])

    def test_names_what_is_wrong_with_a_url(self):
        for url, phrase in [("ftp://localhost", "http://"), ("udp://localhost", "port is missing"),
                            ("http://me:secret@localhost", "password"), ("http://localhost/a\r\nX: y", "%XX"),
                            ("http:///a", "host is missing"), ("tcp://localhost:1/a", "only an HTTP URL")]:
            self.assert_refused(check(url), phrase)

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
        for option in [("--interval", "0"), ("--interval", "nan"), ("--interval", "soon"), ("--interval", "5x"),
                       ("--interval", "1s5"), ("--interval", "1m-5s"), ("--interval", "25h"), ("--interval", "ms"),
                       ("--timeout", "9"), ("--rounds", "0"), ("--rounds", ""), ("--verbose",)]:
            self.assert_refused(check("localhost:1", *option), option[0])

    def test_takes_durations_with_units_and_targets_from_standard_input(self):
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{closed.getsockname()[1]}"
        result = check("-i", "20ms", "-t", "0.019", "-n2", "-f", "-", input=target + "\n")
        self.assertEqual(states(result.stdout), [("DOWN", target)] * 2)
        for interval, same in [("90", "1m30s"), ("1.5min", "90000ms"), ("1d", "24 h")]:
            self.assert_refused(check(target, "-i", interval, "-t", same), "shorter than the interval")
            self.assert_refused(check(target, "-i", same, "-t", interval), "shorter than the interval")
        self.assert_refused(check("-f", "-", input="nonsense\n"), "standard input, line 1")
        self.assert_refused(check("-f", "-", "--ca-file", "-", input=""), "only one file can be -")

    def test_refuses_more_targets_than_it_has_descriptors(self):
        result = check(file=b"127.0.0.1:1\n" * 200,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
        self.assert_refused(result, "200 targets", "ulimit -n")

    def test_follows_five_thousand_targets_of_which_a_tenth_never_answer(self):
        with LoopbackTargets() as make:
            targets = make.fleet(5000)
            result = check("-i1", "-n3", "--changes-only", file="\n".join(targets).encode())
        self.assertEqual(states(result.stdout), [("DOWN", target) for target in targets[::10]])
        self.assertEqual(len(re.findall("4500 up, 500 down.* " + FEW_THREADS, result.stdout)), 3)
