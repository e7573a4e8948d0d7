"""Runs the REST service as its users and their clients do."""

import contextlib
import itertools
import json
import os
import re
import resource
import select
import signal
import sqlite3
import statistics
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import servers
from service import Service, output_of, read_to_end, with_defaults

PROGRAM = os.environ["REST_SERVICE"]
BOLT = {"name": "bolt", "quantity": 3}
# So that nothing depends on the speed of the disk or of the database.
PATIENT = {"--database-timeout": "1m", "--request-timeout": "1m", "--idle-timeout": "10m"}
# It prints each status at its first occurrence, and "enough" after 500 responses.
WRK_SCRIPT = r"""
seen, count = {}, 0
function say(line) io.write(line .. "\n") io.flush() end
function response(status)
  count = count + 1
  if not seen[status] then seen[status] = true say(status) end
  if count == 500 then say("enough") end
end
"""


class Load:
    """A run of wrk."""

    def __init__(self, folder, url):
        script = Path(folder, "report.lua")
        script.write_text(WRK_SCRIPT)
        self.process = subprocess.Popen(["wrk", "-t1", "-c20", "-d120", "--timeout", "120", "-s", script, url],
                                        stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def prints(self, line):
        return line + "\n" in iter(self.process.stdout.readline, "")

    def report(self):
        """Ends the run. wrk starts the load before it sets its signal handler and goes to sleep."""
        def is_ready(status):
            caught = int(re.search(r"SigCgt:\s+(\w+)", status)[1], 16)
            return caught & (1 << (signal.SIGINT - 1)) and "S (sleeping)" in status

        while not is_ready(Path(f"/proc/{self.process.pid}/status").read_text()):
            time.sleep(0.005)
        self.process.send_signal(signal.SIGINT)
        return self.process.stdout.read()


class ServiceTest(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def start(self, *options, **popen):
        return self.enterContext(Service(PROGRAM, *with_defaults(PATIENT, options), cwd=self.folder, **popen))

    def assert_creates_reads_updates_and_deletes(self, service):
        status, made = service.call("POST", "/items", BOLT)
        path = service.headers["Location"]
        self.assertEqual((status, made), (201, {"id": int(path.split("/")[2]), **BOLT}))
        self.assertEqual(service.call("GET", path), (200, made))
        self.assertEqual(service.call("HEAD", path), (200, None))
        changed = {**made, "name": "'); DROP TABLE items; -- $2 \\ \"é😀\r\n", "quantity": 2**63 - 1}
        self.assertEqual(service.call("PUT", path, changed), (200, changed))
        self.assertEqual(service.call("GET", f"/items?after={made['id'] - 1}"), (200, {"items": [changed], "next": None}))
        self.assertEqual(service.call("DELETE", path), (204, None))
        for method in ["GET", "PUT", "DELETE"]:
            self.assertEqual(service.call(method, path, BOLT)[0], 404)


class OnSqlite(ServiceTest):
    def test_needs_no_set_up(self):
        self.assert_creates_reads_updates_and_deletes(self.start())

    def test_keeps_its_items_and_pages_through_them(self):
        first = self.start()
        for _ in range(101):
            first.call("POST", "/items", BOLT)
        first.process.kill()
        first.process.wait()
        service = self.start()
        page = service.call("GET", "/items")[1]
        self.assertEqual(len(page["items"]), 100)
        self.assertEqual(service.call("GET", page["next"])[1], {"items": [{"id": 101, **BOLT}], "next": None})

    def test_opens_the_table_of_the_first_version_whole(self):
        items = [{"id": 3 * i + 1, "name": f"é \"{i}\" 😀", "quantity": 2**63 - 1 - i} for i in range(250)]
        with contextlib.closing(sqlite3.connect(Path(self.folder, "items.db"))) as database, database:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, quantity INTEGER NOT NULL)")
            database.executemany("INSERT INTO items VALUES (:id, :name, :quantity)", [*items, {"id": 900, **BOLT}])
            database.execute("DELETE FROM items WHERE id = 900")
        service = self.start()
        found, path = [], "/items"
        while path:
            page = service.call("GET", path)[1]
            found, path = found + page["items"], page["next"]
        self.assertEqual(found, items)
        self.assertEqual(service.call("POST", "/items", BOLT), (201, {"id": 901, **BOLT}))

    def test_an_idle_connection_takes_less_than_a_kilobyte(self):
        servers.raise_descriptor_limit()
        service = self.start(env={**os.environ, "WEFT_CARRIERS": "1"})
        with contextlib.ExitStack() as clients:
            def memory_after(count):
                for _ in range(count):
                    client = clients.enter_context(service.connect())
                    client.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
                    self.assertRegex(client.recv(4096), b"^HTTP/1.1 200")
                return int(re.search(r"Anonymous:\s+(\d+)", Path(f"/proc/{service.process.pid}/smaps_rollup").read_text())[1])

            # The median leaves out what is paid once, such as for a spare carrier on a crowded machine.
            kilobytes = [memory_after(count) for count in [100] + [500] * 5]
            self.assertLess(statistics.median(after - before for before, after in itertools.pairwise(kilobytes)), 500)

    def test_says_what_is_wrong_with_a_request(self):
        service = self.start()
        for body, status, phrase in [
                (b"", 400, "not JSON"), (b'{"name": "\xff"}', 400, "UTF-8"), (b"[" * 60000, 422, "nested"),
                (b'{"quantity": 1e999}', 400, "overflow"), ([], 422, "object"), ({"quantity": 1}, 422, '"name"'),
                ({**BOLT, "name": "a\0b"}, 422, "NUL"), ({**BOLT, "name": "x" * 1001}, 422, "1000"),
                *(({**BOLT, "quantity": bad}, 422, '"quantity"') for bad in [-1, 1.5, "3", 2**63, None]),
                ({**BOLT, "colour": 1}, 422, '"colour"'), ({**BOLT, "id": 5}, 422, '"id"')]:
            answer = service.call("POST", "/items", body)
            self.assertEqual(answer[0], status, body)
            self.assertIn(phrase, answer[1]["error"])
        self.assertEqual(service.call("POST", "/items", b'\xef\xbb\xbf{\r\n"name": "a", "quantity": 0}\r\n')[0], 201)
        for path in ["/", "/items/x", "/items/1%20OR%201", "/items/" + "9" * 30]:
            self.assertEqual(service.call("GET", path)[0], 404)
        self.assertEqual(service.call("GET", "/items?limit=3")[0], 400)
        self.assertEqual((service.call("PATCH", "/items/1")[0], service.headers["Allow"]), (405, "GET, HEAD, PUT, DELETE"))

    def test_speaks_http_and_keeps_its_limits(self):
        service = self.start("--max-header", "1000", "--max-body", "100")
        get, post, body = b"GET /items HTTP/1.1\r\nHost: a\r\n", b"POST /items HTTP/1.1\r\nHost: a\r\n", json.dumps(BOLT).encode()
        chunked = post + b"Transfer-Encoding: chunked\r\n\r\n"

        def header_of(size):
            return get + b"X: " + b"x" * (size - len(get) - 7) + b"\r\n\r\n"

        for raw, expected in [
                ((get + b"\r\n") * 3, [200] * 3), ((b"\r\n" + get + b"\r\n") * 2, [200] * 2), (b"GET /items HTTP/1.0\r\n\r\n" * 2, [200]),
                (chunked + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body), [201]),
                (post + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body), [100, 201]),
                (header_of(1000), [200]), (header_of(1001), [431]), (header_of(500_000), [431]),
                (get + b"A: b\r\n" * 200 + b"\r\n", [431]),
                (post + b"Content-Length: 100\r\n\r\n" + body.ljust(100), [201]),
                (post + b"Content-Length: 101\r\n\r\n" + body.ljust(101), [413]),
                (post + b"Content-Length: 9000000000\r\n\r\n", [413]), (chunked + b"40\r\n%s\r\n" % (b" " * 64) * 2, [413]),
                (b"\x16\x03\x01\r\n\r\n", [400]), (get, [400]), (post + b"Content-Length: -1\r\n\r\n", [400]),
                (post + b"Transfer-Encoding: gzip\r\n\r\n" + get + b"\r\n", [400]), (chunked + b"zz\r\n", [400])]:
            self.assertEqual(service.statuses(raw), expected, raw[:100])

    def test_idle_and_slow_clients_are_dropped_and_harm_nobody(self):
        service = self.start("--idle-timeout", "3000ms", "--request-timeout", "4.5")
        with service.connect() as idle, service.connect() as slow:
            for byte in b"GET /items HTTP/1.1":
                slow.sendall(bytes([byte]))
                self.assertEqual(service.call("GET", "/items")[0], 200)
                if select.select([slow], [], [], 1)[0]:
                    break
            else:
                self.fail("the slow client was not dropped")
            self.assertRegex(read_to_end(slow), b"^HTTP/1.1 408")
            self.assertEqual(read_to_end(idle), b"")

    def test_goes_on_after_descriptors_have_run_out(self):
        service = self.start(env={**os.environ, "WEFT_CARRIERS": "1"},
                             preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
        with contextlib.ExitStack() as clients:
            for _ in range(50):
                clients.enter_context(service.connect())
            self.assertTrue(any("Too many open files" in line for line in service.process.stderr))
        self.assertEqual(service.call("GET", "/items")[0], 200)

    def test_sigterm_finishes_the_requests_in_flight(self):
        service = self.start(port=self.enterContext(servers.reserved_port()))
        body = json.dumps(BOLT).encode()
        with service.connect() as idle, service.connect() as busy:
            busy.sendall(b"POST /items HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body))
            service.process.send_signal(signal.SIGTERM)
            self.assertEqual(read_to_end(idle), b"")
            self.assertRaises(ConnectionRefusedError, service.connect)
            busy.sendall(body)
            self.assertRegex(read_to_end(busy), b"(?s)^HTTP/1.1 201.*Connection: close")
        self.assertEqual((service.process.wait(), service.log()), (0, ""))
        with contextlib.closing(sqlite3.connect(Path(self.folder, "items.db"))) as database:
            self.assertEqual(database.execute("SELECT name FROM items").fetchall(), [("bolt",)])

    def test_curl_wrk_and_openssl_work_over_tls(self):
        certificate, key = servers.make_certificate(self.folder)
        service = self.start("--certificate", certificate, "--key", "-", stdin=self.enterContext(open(key)))
        curl = ["curl", "-sS", "--noproxy", "*", "--cacert", certificate, service.url + "/items"]
        self.assertEqual(json.loads(output_of(*curl, "-d", json.dumps(BOLT))), {"id": 1, **BOLT})
        self.assertIn('"bolt"', output_of("openssl", "s_client", "-quiet", "-verify_return_error", "-CAfile", certificate,
                                          "-connect", f"127.0.0.1:{service.port}",
                                          input="GET /items/1 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"))
        with Load(self.folder, service.url + "/items/1") as wrk:
            self.assertTrue(wrk.prints("enough"))
            load = wrk.report()
        self.assertIn(" requests in ", load)
        self.assertNotRegex(load, "Non-2xx|Socket errors")

    def test_refuses_bad_options_by_name(self):
        self.assertIn("127.0.0.1:8080", output_of(PROGRAM, "--help"))
        Path(self.folder, "text").write_text("this is no database, and must be kept" * 9)
        closed = self.enterContext(servers.reserved_port())
        for options, status, phrase in [
                (["--pool", "0"], 2, "--pool"), (["--idle-timeout", "nan"], 2, "--idle-timeout"), (["-d", ""], 2, "empty"),
                (["-d", "mysql://x"], 2, "postgresql://"), (["--key", "k"], 2, "--certificate"),
                (["-l", "8080"], 1, "host:port"), (["-l", "127.0.0.1:0", "-d", "text"], 1, "text: file is not a database"),
                (["-l", "127.0.0.1:0", "-d", f"postgresql://127.0.0.1:{closed}/x"], 1, "Connection refused")]:
            result = subprocess.run([PROGRAM, *options], capture_output=True, text=True, cwd=self.folder, timeout=60)
            self.assertEqual(result.returncode, status, options)
            self.assertIn(phrase, result.stderr)


class OnPostgres(ServiceTest):
    @classmethod
    def setUpClass(cls):
        cls.postgres = cls.enterClassContext(servers.Postgres())

    @contextlib.contextmanager
    def table_locked(self):
        with subprocess.Popen(["psql", "-XqAt", self.postgres.url], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as holder:
            print("BEGIN; LOCK items; SELECT 1;", file=holder.stdin, flush=True)
            holder.stdout.readline()
            yield

    def test_does_the_same(self):
        self.assert_creates_reads_updates_and_deletes(self.start("--database", self.postgres.url))

    def test_a_full_queue_or_a_slow_query_gives_503(self):
        service = self.start("-d", self.postgres.url, "--pool", "1", "--queue", "1", "--database-timeout", "4")
        with self.table_locked(), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(service.connect()) for _ in range(5)]
            for client in clients:
                client.sendall(b"GET /items HTTP/1.0\r\n\r\n")
            answers = [read_to_end(client) for client in clients]
            self.assertEqual(output_of("psql", "-XqAt", self.postgres.url, "-c",
                                       "SELECT count(*) FROM pg_locks WHERE NOT granted"), "0\n")
        for answer in answers:
            self.assertRegex(answer, b"(?s)^HTTP/1.0 503.*Retry-After: 1")
        self.assertEqual([sum(phrase in each for each in answers) for phrase in [b"too many", b"too long"]], [3, 2])
        self.assertEqual(service.call("GET", "/items")[0], 200)

    def test_gives_503_while_the_database_is_stopped_under_load_and_recovers(self):
        service = self.start("-d", self.postgres.url)
        with Load(self.folder, service.url + "/items") as wrk:
            self.assertTrue(wrk.prints("200"))
            self.postgres.stop()
            try:
                self.assertEqual((service.call("GET", "/items")[0], service.headers["Retry-After"]), (503, "1"))
                self.assertTrue(wrk.prints("503"))
            finally:
                self.postgres.start()
            for _ in range(50):
                self.assertEqual(service.call("GET", "/items")[0], 200)
        service.process.terminate()
        # Requests that overlap may print in any order. libpq itself prints a farewell that comes while it connects.
        lines = {line.partition(":")[0] for line in service.log().splitlines()}
        self.assertEqual(lines - {"FATAL"}, {"the database is unavailable", "the database is back"})
        self.assertEqual(service.process.wait(), 0)
