"""weft-top, promtool and gdb against a running program and its core."""

import json
import re
import resource
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import installed
from installed import SOURCE, output_of


class Inspection(installed.Installed):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.program = cls().build(SOURCE / "tests/programs/inspected_program.cpp", "weft weft-inspect", "-g", "-O1")
        cls.weft_top = next(cls.root.rglob("weft-top"))
        cls.extension = next(cls.root.rglob("weft.py"))

    def setUp(self):
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        self.process = subprocess.Popen(
            [self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=self.root,
            env=self.environment, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)))
        self.socket = Path(f"/tmp/weft-{self.process.pid}.sock")
        self.addCleanup(self.socket.unlink, missing_ok=True)
        self.addCleanup(self.process.communicate)
        self.addCleanup(self.process.kill)
        self.assertEqual(self.process.stdout.readline(), "ready\n")

    def add(self, what):
        print(what, file=self.process.stdin, flush=True)
        self.assertEqual(self.process.stdout.readline(), "ready\n")

    def await_text(self, read, expected):
        deadline = time.monotonic() + 120
        while not re.search(expected, text := read()):
            self.assertLess(time.monotonic(), deadline, f"{expected} is not in:\n{text}")
            time.sleep(0.02)
        return text

    def open_terminal(self, columns, rows):
        """Returns a function that presses keys in weft-top, and waits for the screen to match.

        A screen may be read while it is half drawn, so all that must hold of it goes in the pattern."""
        self.tmux = ["tmux", "-S", Path(tempfile.mkdtemp(dir=self.root), "socket"), "-f", "/dev/null"]
        environment = {name: value for name, value in self.environment.items() if name not in ("COLUMNS", "LINES")}
        output_of(*self.tmux, "new-session", "-d", "-x", str(columns), "-y", str(rows), self.weft_top,
                  str(self.process.pid), env=environment)
        self.addCleanup(subprocess.run, [*self.tmux, "kill-server"], capture_output=True)

        def screen_after(keys, expected):
            output_of(*self.tmux, "send-keys", *keys)
            return self.await_text(lambda: output_of(*self.tmux, "capture-pane", "-p"), expected)

        return screen_after

    def top(self, *arguments):
        result = self.run_program(self.weft_top, str(self.process.pid), *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def gdb(self, target, *commands):
        arguments = [word for command in commands for word in ("-ex", command)]
        result = self.run_program("gdb", "-nx", "-batch", "-x", self.extension, *arguments, self.program, target,
                                  DEBUGINFOD_URLS="")
        self.assertNotRegex(result.stderr, "Python|Traceback|Couldn't find")
        return result.stdout

    def test_the_view_has_carriers_threads_executors_and_os_threads(self):
        view = self.await_text(lambda: self.top("-i", "50ms"), r"\d  \[.*\] +\d+% +\d+  thumbnail, holding it for")
        self.assertRegex(view, r"deadlocks 1\n")
        self.assertRegex(view, r" 1200  an item from a channel +[\d.]+ s  request-\*\n")
        self.assertRegex(view, r" 1200 +0 +0 +\d+%  request\n")
        self.assertRegex(view, r"%  weft-delay\n")
        self.assertRegex(view, r" 0 +0  waiting +0.0 s +[\d.]+ s  leap-day \(tick.*, 0 0 29 2 \*\)\n")
        self.assertIn(r"tick\"\n\u001b[2J", view)

    def test_deadlocked_threads_have_marked_rows_of_their_own_at_the_top(self):
        self.add("mixed deadlock")
        view = self.top("-i", "50ms")
        self.assertEqual(re.findall(r"(?m)^ +(\d+)  (\S.*?) +[\d.]+ s  (\S+)$", view)[:5],
                         [("1", "deadlock: a standard mutex", "audit-*"), ("1", "deadlock: a mutex", "payment"),
                          ("1", "deadlock: a mutex", "refund"), ("1200", "an item from a channel", "request-*"),
                          ("1", "a standard mutex", "audit-*")])
        self.assertRegex(view, r"OS THREAD\n.*%  clerk, in a deadlock\n")
        self.assertEqual(view.count("in a deadlock"), 1)

        screen_after = self.open_terminal(120, 50)
        screen_after([], r"\n>.*deadlock.* audit-\*\n")
        screen_after(["Enter"], r'(?s)\A(?!.*(audit-2|payment)).*Deadlock:\n.*"audit-1".*1 ordinary.*"clerk".*Esc back')

    def test_a_table_that_is_cut_says_how_many_rows_are_hidden(self):
        self.assertNotIn("hidden", self.top("-i", "50ms"))
        self.add("crowd")
        self.assertIn("NAME  (104 rows hidden)\n", self.top("-i", "50ms"))
        screen_after = self.open_terminal(80, 24)
        screen_after([], r"NAME  \(\d+ rows hidden\)\n.* payment\n.* refund\n.* request-\*\n.* guest-0a\n")
        output_of(*self.tmux, "resize-window", "-y", "18")
        screen_after([], r"NAME  \(603 rows hidden\)\n>.* payment\n\n(?s:.*)JOB  \(1 row hidden\)\n")
        screen_after(["/", "guest-10", "Enter"], r"NAME  \(1\d\d rows hidden\)\n>.* guest-100a\n")
        output_of(*self.tmux, "resize-window", "-y", "10")
        screen_after(["Escape"], r"payment\n\(9 more lines\)\nq quit")

    def test_a_narrow_terminal_keeps_the_file_and_line_of_each_frame(self):
        screen_after = self.open_terminal(50, 10)
        screen_after([], r"\n>.*deadlock")
        screen_after(["Enter"], r'blocked by #2\n +"refund"\n(?s:.*)\(\d+ more lines\)\nq quit')
        output_of(*self.tmux, "resize-window", "-y", "50")
        screen_after([], r"\n    at transfer\(.*\.\.\. \(inspected_program.cpp:\d+\)\n")
        output_of(*self.tmux, "resize-window", "-y", "10")
        screen_after([], "more lines")
        screen_after(["Down"] * 50, r"\A(?s:(?!.*more lines).*)inspected_program.cpp:\d+\)\n(?s:.*)q quit")

    def test_in_a_terminal_it_sorts_filters_opens_stacks_and_leaves_on_q(self):
        screen_after = self.open_terminal(80, 40)
        screen_after([], r"NAME\n>.* payment\n.* refund\n +1200 .* request-\*\n(?s:.*)q quit .* sort: count")
        screen_after(["s", "s", "s"], r"(?s)request-\*\n[^\n]* thumbnail\n.*sort: state")
        screen_after(["/", "REFx", "BSpace", "Enter"], r"(?s)\A(?!.*payment).*refund.*/ filter: REF *\n")
        screen_after(["Enter"], r'(?s)\A(?!.*weft::detail).*#2 "refund".*at transfer\(.*Esc back')
        screen_after(["a"], r"(?s)weft::detail.*hide Weft")
        screen_after(["Escape"], "/ filter: REF")
        screen_after(["Escape"], r"payment\n>.* refund\n")
        screen_after(["Up"], r"\n>.* payment\n")
        self.add("crowd")
        screen_after(["s"], r"(?s)refund\n[^\n]* request-\*\n[^\n]* guest-0a\n.*sort: count")
        screen_after(["s", "s"], r"(?s)refund\n[^\n]* guest-0a\n.*sort: name")
        output_of(*self.tmux, "send-keys", "q")
        self.await_text(lambda: str(self.run_program(*self.tmux, "has-session").returncode), "^1$")

    def test_a_bad_duration_is_refused_by_name(self):
        for option, value, reason in [("--interval", "5x", "such as 500ms"), ("--interval", "10ms", "from 50ms to 1h"),
                                      ("--trace", "nan", "such as 500ms"), ("--trace", "61", "from 1ms to 1m")]:
            result = self.run_program(self.weft_top, str(self.process.pid), option, value)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(f"{option}: give a duration {reason}", result.stderr)

    def test_dumps_show_the_programs_own_lines(self):
        dump = self.top("--dump")
        self.assertRegex(dump, r'Deadlock:\n  #1 "payment" waits for a mutex, blocked by #2 "refund"')
        self.assertRegex(dump, r"at transfer\(.*inspected_program.cpp:\d+\)")
        self.assertRegex(dump, r"at weft::Channel<int>::receive\(\) .*\n +at .*inspected_program.cpp:\d+\)")
        self.assertLess(dump.count("\n"), 100)
        self.assertNotIn("__invoke", dump)
        self.assertIn("__invoke", self.top("--dump", "--all-frames"))
        document = json.loads(self.top("--json"))
        self.assertEqual(document["deadlocks"], [[1, 2]])
        self.assertEqual(max(len(group["threads"]) for group in document["groups"]), 1200)

    def test_promtool_accepts_the_metrics(self):
        metrics = self.top("--metrics")
        self.assertIn('weft_executor_tasks_running{executor="request"} 1200\n', metrics)
        result = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "", ""))

    def test_a_trace_is_taken_on_request(self):
        self.assertIn("traceEvents", json.loads(self.top("--trace", "10ms")))
        with socket.socket(socket.AF_UNIX) as client, client.makefile() as answer:
            client.connect(str(self.socket))
            client.sendall(b"trace\n")
            self.assertEqual(answer.readline(), "tracing\n")
            self.add("crowd")
            client.shutdown(socket.SHUT_WR)
            self.assertEqual(answer.readline(), "ok\n")
            events = json.load(answer)["traceEvents"]
        ends = {event["args"]["then"] for event in events if event["name"].startswith("guest-")}
        self.assertIn("parked for an item from a channel", ends)

    def test_the_socket_is_its_owners_alone_and_goes_with_the_inspector(self):
        self.assertEqual(stat.S_IMODE(self.socket.stat().st_mode), 0o600)
        with socket.socket(socket.AF_UNIX) as silent:
            silent.connect(str(self.socket))
            self.process.communicate("", timeout=60)
        self.assertEqual(self.process.returncode, 0)
        self.assertFalse(self.socket.exists())
        result = self.run_program(self.weft_top, str(self.process.pid))
        self.assertEqual(result.returncode, 1)
        self.assertIn("weft::Inspector", result.stderr)

    def test_bad_requests_get_a_reason_and_harm_no_later_one(self):
        for request, reason in [(b"\xff\0\n", b"ask for"), (b"", b"ask for"), (b"x" * 5000, b"line")]:
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(self.socket))
                client.sendall(request)
                client.shutdown(socket.SHUT_WR)
                self.assertIn(reason, client.recv(1000))
        self.assertIn("weft_threads", self.top("--metrics"))

    def check_debugging(self, target):
        text = self.gdb(target, "weft threads", "weft bt refund", "weft bt thumbnail", "weft select 1",
                        "frame apply all -s print amount", "weft select", "thread apply all bt")
        self.assertEqual(len(re.findall(r"#\d+ 'request-\d+' waiting for an item from a channel", text)), 1200)
        self.assertRegex(text, r"(?s)'refund' waiting for a mutex[^']*transfer \([^']*amount=[^,]*75\)[^']*weftFiberEntry \([^\n]*\n#\d+ 'thumbnail'")
        self.assertRegex(text, r"(?s)'thumbnail' running[^']*crunch \(\)[^']*weftFiberEntry \([^\n]*\n#1 'payment'")
        self.assertIn("$1 = 250", text)
        # Another OS thread may be caught where gdb knows no names, such as in the vDSO.
        virtual_threads, *os_threads = re.split(r"\nThread \d+ ", text)
        hogs_carrier, = [stack for stack in os_threads if "crunch" in stack]
        self.assertNotRegex(virtual_threads + hogs_carrier, r"corrupt|\?\? \(\)\n")

        text = self.gdb(target, "print customer", "weft select payment", "print customer", "p/x customer + 30",
                        'print -elements 4 -- *note._M_dataplus._M_p@7', 'print "customer"', "weft select refund",
                        "print customer", "weft select thumbnail", "print customer", "thread 1", "print customer")
        self.assertEqual(re.findall(r"(?m)^\$\d+ = (.*)", text),
                         ["-1", "1250", "0x500", '"paym"...', '"customer"', "1075", "3", "-1"])

        # Each virtual thread is on glibc's list of threads, where gdb must not take it for an OS thread.
        text = self.gdb(target, "set print frame-arguments none", "info threads")
        listed = re.findall(r"(?m)^[ *] +\d+ +.*LWP (\d+)", text)
        self.assertIn(str(self.process.pid), listed)
        self.assertEqual([lwp for lwp in listed if int(lwp) > 2**22], [])

    def test_gdb_on_the_live_process(self):
        self.check_debugging(str(self.process.pid))
        self.process.communicate("", timeout=60)
        self.assertEqual(self.process.returncode, 0)

    def test_gdb_on_a_core(self):
        if not re.fullmatch(r"core[^/]*\n", Path("/proc/sys/kernel/core_pattern").read_text()):
            self.skipTest("this machine keeps cores elsewhere")
        if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
            self.skipTest("this process may not write a whole core")
        self.process.send_signal(signal.SIGABRT)
        self.process.wait()
        self.check_debugging(next(self.root.glob("core*")))
