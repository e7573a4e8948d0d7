"""weft-top, promtool and gdb against a running program and its core."""

import json
import re
import resource
import signal
import socket
import stat
import subprocess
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
        view = self.top("-i", "0.3")
        self.assertRegex(view, r"deadlocks 1\n")
        self.assertRegex(view, r"\d  \[.*\] +\d+% +\d+  thumbnail, holding it for")
        self.assertRegex(view, r" 1200  an item from a channel +[\d.]+ s  request-\*\n")
        self.assertRegex(view, r" 1200 +0 +0 +0%  request\n")
        self.assertRegex(view, r"%  weft-delay\n")
        self.assertRegex(view, r" 0 +0  waiting +0.0 s +[\d.]+ s  leap-day \(tick.*, 0 0 29 2 \*\)\n")
        self.assertIn(r"tick\"\n\u001b[2J", view)

    def test_in_a_terminal_it_sorts_filters_opens_stacks_and_leaves_on_q(self):
        tmux = ["tmux", "-S", self.root / "tmux.sock", "-f", "/dev/null"]
        output_of(*tmux, "new-session", "-d", "-x", "80", "-y", "24", self.weft_top, str(self.process.pid),
                  env=self.environment)
        self.addCleanup(subprocess.run, [*tmux, "kill-server"], capture_output=True)
        deadline = time.monotonic() + 60

        def screen_after(keys, expected):
            output_of(*tmux, "send-keys", *keys)
            while not re.search(expected, screen := output_of(*tmux, "capture-pane", "-p")):
                self.assertLess(time.monotonic(), deadline, screen)
            return screen

        self.assertRegex(screen_after([], "q quit .* sort: count"), r"NAME\n> +1200 .* request-\*")
        screen_after(["s", "s"], r"(?s)NAME\n[^\n]* payment\n.*sort: name")
        self.assertNotIn("payment", screen_after(["/", "REFx", "BSpace", "Enter"], "/ filter: REF *\n"))
        self.assertNotIn("weft::detail", screen_after(["Enter"], r'(?s)#2 "refund".*at transfer\(.*Esc back'))
        screen_after(["a"], r"(?s)weft::detail.*hide Weft")
        screen_after(["Escape"], "/ filter: REF")
        screen_after(["Escape"], r"payment\n>.* refund\n")
        screen_after(["Up"], r"\n>.* payment\n")
        output_of(*tmux, "send-keys", "q")
        while subprocess.run([*tmux, "has-session"], capture_output=True).returncode == 0:
            self.assertLess(time.monotonic(), deadline)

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
        events = json.loads(self.top("--trace", "1"))["traceEvents"]
        self.assertTrue([event for event in events if event["ph"] == "X" and event["args"]["then"] == "ended"])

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
        begun = re.sub(r"#0 .*clone3? \(\).*\n#1 .*\n", "", text)  # gdb cannot unwind an OS thread that has yet to run.
        self.assertNotRegex(begun, r"corrupt|\?\? \(\)\n")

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
        self.process.send_signal(signal.SIGABRT)
        self.process.wait()
        self.check_debugging(next(self.root.glob("core*")))
