"""Runs the gateway in front of backends of the test's own."""

import collections
import concurrent.futures
import contextlib
import http.client
import http.server
import os
import queue
import re
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

import servers
from service import Service, output_of, read_to_end, with_defaults

PROGRAM = os.environ["GATEWAY"]
# So that nothing depends on how soon a backend gets to run.
PATIENT = {"--timeout": "1m", "--connect-timeout": "1m", "--health-timeout": "1m", "--health-interval": "1h"}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        backend = self.server
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/healthz":
            return self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: 0\r\n\r\n" % backend.health)
        backend.seen.append((self.command, self.path, self.headers, self.body, self.client_address))
        backend.arrivals.put(self.path)
        backend.script(self)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


def say_ok(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + b"{}" * (handler.command != "HEAD"))


def hang_up(handler):
    handler.close_connection = True


class Backend(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.health, self.seen, self.arrivals = script, 200, [], queue.Queue()
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        """Without the base class's lookup of its own name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, *_):
        """The gateway resets the connections that it gives up on."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Gateway(unittest.TestCase):
    def backend(self, script=say_ok):
        return self.enterContext(Backend(script))

    def held_backend(self):
        """One that answers once the event is set."""
        release = threading.Event()
        backend = self.backend(lambda handler: release.wait() and say_ok(handler))
        self.addCleanup(release.set)
        return backend, release

    def start(self, *arguments):
        return self.enterContext(Service(PROGRAM, *with_defaults(PATIENT, arguments), env={**os.environ, "WEFT_CARRIERS": "2"}))

    def client(self, gateway):
        return self.enterContext(contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)))

    def metrics(self, gateway):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as client:
            client.request("GET", "/metrics")
            return client.getresponse().read().decode()

    def await_metric(self, gateway, name, address, value):
        end = time.monotonic() + 60
        while f'gateway_backend_{name}{{backend="{address}"}} {value}\n' not in (text := self.metrics(gateway)):
            self.assertLess(time.monotonic(), end, text)
            time.sleep(0.005)

    def test_forwards_in_turn_over_pooled_connections(self):
        backends = [self.backend(), self.backend()]
        gateway = self.start(backends[0].address, f"http://{backends[1].address}/")
        client = self.client(gateway)
        for _ in range(6):
            client.request("PUT", "/a%20b?c=d", iter([b"one", b"two"]),
                           {"Connection": "X-Hop", "X-Hop": "1", "X-Kept": "2", "X-Forwarded-For": "forged"})
            self.assertEqual(client.getresponse().read(), b"{}")
        for backend in backends:
            self.assertEqual(len(backend.seen), 3)
            method, path, headers, body, _ = backend.seen[0]
            self.assertEqual((method, path, body), ("PUT", "/a%20b?c=d", b"onetwo"))
            self.assertEqual([headers.get_all(name) for name in ["X-Kept", "X-Hop", "Transfer-Encoding", "X-Forwarded-For", "Host"]],
                             [["2"], None, None, ["127.0.0.1"], [f"127.0.0.1:{gateway.port}"]])
            self.assertLess(len({request[-1] for request in backend.seen}), 3, "no connection was used twice")
        self.assertEqual((gateway.call("HEAD", "/"), gateway.headers["Content-Length"]), ((200, None), "2"))
        output_of("promtool", "check", "metrics", input=self.metrics(gateway))

    def test_streams_responses_and_never_passes_a_part_for_the_whole(self):
        large, go_on = os.urandom(1_000_000), threading.Event()

        def script(handler):
            if handler.path == "/events":
                handler.wfile.write(b"HTTP/1.1 103 -\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
                go_on.wait(60)
            else:
                length = b"Content-Length: %d\r\n" % len(large) if handler.path == "/sized" else b""
                handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + length + b"\r\n" + large)
            hang_up(handler)

        client = self.client(self.start(self.backend(script).address))
        for path in ["/sized", "/until-close"]:
            client.request("GET", path)
            self.assertEqual(client.getresponse().read(), large)
        client.request("GET", "/events")
        response = client.getresponse()
        self.assertEqual((response.status, response.read(1)), (200, b"a"))
        go_on.set()
        self.assertRaises(ConnectionResetError, response.read)

    def test_retries_only_safe_requests(self):
        for script in [hang_up, lambda handler: handler.wfile.write(b"no HTTP at all\r\n\r\n")]:
            broken, sound = self.backend(script), self.backend()
            gateway = self.start(broken.address, sound.address)
            self.assertEqual([gateway.call("POST", "/", b"x")[0] for _ in range(4)], [502, 200] * 2)
            self.assertEqual((len(broken.seen), len(sound.seen)), (2, 2))
            self.assertEqual([gateway.call("GET", "/")[0] for _ in range(4)], [200] * 4)
            self.assertGreater(len(broken.seen), 2)
        alone = self.backend(hang_up)
        self.assertEqual((self.start(alone.address, "--retries", "3").call("GET", "/")[0], len(alone.seen)), (502, 4))

    def test_follows_the_health_of_its_backends(self):
        first, second = self.backend(), self.backend()
        gateway = self.start(first.address, second.address, "--health-interval", "10ms")
        first.health = 500
        self.await_metric(gateway, "up", first.address, 0)
        self.assertEqual(([gateway.call("GET", "/")[0] for _ in range(4)], first.seen), ([200] * 4, []))
        second.health = 503
        self.await_metric(gateway, "up", second.address, 0)
        self.assertEqual([gateway.call("GET", path)[0] for path in ["/", "/readyz"]], [503, 503])
        first.health = 204
        self.await_metric(gateway, "up", first.address, 1)
        self.assertEqual((gateway.call("GET", "/")[0], len(first.seen)), (200, 1))

    def test_limits_the_rate_the_queue_and_the_time(self):
        gateway = self.start(self.backend().address, "--rate", "0.001", "--burst", "2")
        self.assertEqual([gateway.call("GET", "/")[0] for _ in range(3)], [200, 200, 429])
        self.assertEqual(gateway.headers["Retry-After"], "1000")
        backend, _ = self.held_backend()
        gateway = self.start(backend.address, "--connections", "1", "--queue", "0")
        self.client(gateway).request("GET", "/")
        backend.arrivals.get(timeout=60)
        self.assertEqual(gateway.call("GET", "/"), (503, {"error": "too many requests are waiting"}))
        self.assertEqual(self.start(backend.address, "--timeout", "50ms").call("GET", "/")[0], 504)

    def test_killing_a_backend_fails_no_request_that_had_yet_to_be_sent_to_it(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        doomed = self.enterContext(Service(os.environ["REST_SERVICE"], "--database-timeout", "1m", cwd=folder,
                                           port=self.enterContext(servers.reserved_port())))
        address, survivor = f"127.0.0.1:{doomed.port}", self.backend()
        doomed.process.send_signal(signal.SIGSTOP)
        os.waitpid(doomed.process.pid, os.WUNTRACED)
        gateway = self.start(address, survivor.address, "--connections", "4")
        with concurrent.futures.ThreadPoolExecutor(60) as clients:
            answers = [clients.submit(gateway.call, "POST", f"/{i}", b"x") for i in range(60)]
            self.await_metric(gateway, "waiting_requests", address, 26)
            self.await_metric(gateway, "requests_total", address, 4)
            doomed.process.kill()
            doomed.process.wait()
            statuses = collections.Counter(answer.result()[0] for answer in answers)
        # The kernel closes a dying process's sockets one by one, so its listener may take a few more.
        sent = int(re.search(f'requests_total{{backend="{address}"}} (\\d+)', self.metrics(gateway))[1])
        self.assertEqual(statuses[200] + statuses[502], 60)
        self.assertLessEqual(statuses[502], sent)
        self.assertEqual((len(survivor.seen), len({request[1] for request in survivor.seen})), (statuses[200],) * 2)
        self.assertEqual([gateway.call("POST", "/", b"x")[0] for _ in range(4)], [200] * 4)

    def test_requests_that_wait_for_a_frozen_backend_move_on_when_its_check_fails(self):
        (frozen, _), sound = self.held_backend(), self.backend()
        gateway = self.start(frozen.address, sound.address, "--connections", "1", "--health-interval", "10ms",
                             "--timeout", "1h")
        self.client(gateway).request("POST", "/sent", b"x")
        frozen.arrivals.get(timeout=60)
        clients = [self.client(gateway) for _ in range(2)]
        for client in clients:
            client.request("POST", "/unsent", b"x")
        self.await_metric(gateway, "waiting_requests", frozen.address, 1)
        frozen.health = 500
        self.await_metric(gateway, "up", frozen.address, 0)
        self.assertEqual([client.getresponse().status for client in clients], [200, 200])
        self.assertEqual((len(frozen.seen), len(sound.seen)), (1, 2))

    def test_many_waiting_clients_take_little_memory_and_no_os_threads(self):
        servers.raise_descriptor_limit()
        backend, release = self.held_backend()
        gateway = self.start(backend.address, "--connections", "4")

        def status(field):
            return int(re.search(field + r":\s+(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1])

        before = status("RssAnon") + status("VmPTE")
        clients = [self.enterContext(gateway.connect()) for _ in range(1000)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        self.await_metric(gateway, "waiting_requests", backend.address, 996)
        self.assertLess(status("RssAnon") + status("VmPTE") - before, 19_000)
        # Two carriers and three more, and for a moment those that report a stall, which a crowded machine can cause.
        self.assertLess(status("Threads"), 10)
        release.set()
        for client in clients:
            self.assertRegex(client.recv(4096), b"^HTTP/1.1 200")

    def test_sigterm_finishes_the_requests_in_flight(self):
        backend, release = self.held_backend()
        gateway = self.start(backend.address, "--stop-timeout", "1h")
        with gateway.connect() as idle, gateway.connect() as busy:
            busy.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            backend.arrivals.get(timeout=60)
            gateway.process.terminate()
            self.assertEqual(read_to_end(idle), b"")
            release.set()
            self.assertRegex(read_to_end(busy), b"(?s)^HTTP/1.1 200.*Connection: close")
        self.assertEqual((gateway.process.wait(), gateway.log()), (0, ""))

    def test_refuses_bad_options_by_name(self):
        self.assertIn("--timeout DURATION", output_of(PROGRAM, "--help"))
        good = "127.0.0.1:1"
        for arguments, phrase in [([], "backend"), (["8080"], "host:port"), (["https://127.0.0.1:1"], "http://host:port"),
                                  ([good, good], "twice"), ([good, "--rate", "nan"], "--rate"), ([good, "--burst", "1"], "--rate"),
                                  ([good, "--timeout", "5 parsecs"], "--timeout"), ([good, "--verbose"], "no such option"),
                                  ([good, "--health-path", "/a\r\nB: c"], "--health-path")]:
            result = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=60)
            self.assertEqual(result.returncode, 2, arguments)
            self.assertIn(phrase, result.stderr)
