"""Runs the query server as its users and their clients do."""

import concurrent.futures
import contextlib
import ctypes
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import unittest
import urllib.parse
from pathlib import Path

from service import Service, output_of, read_to_end, with_defaults

PROGRAM = os.environ["QUERY_SERVER"]
DEPLOY = Path(__file__).resolve().parents[2] / "samples/query-server/deploy"
# So that nothing depends on how soon a query gets to run.
PATIENT = {"--time-quota": "10m", "--cpu-quota": "10m", "--queue-delay": "10m"}
COUNTING = b"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
RUNAWAY = COUNTING + b"SELECT i FROM n WHERE i <= 3"


def post(connection, database, sql):
    connection.sendall(b"POST /databases/%s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (database.encode(), len(sql), sql))
    return connection


def metrics(service):
    with service.connect() as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return {name: float(value) for name, value in re.findall(r"^(weft_\S+) (\S+)$", read_to_end(connection).decode(), re.M)}


def await_metric(service, name, least):
    while metrics(service)[name] < least:
        pass


def open_databases(service):
    count = 0
    for descriptor in Path(f"/proc/{service.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It was a client's socket.
            count += descriptor.readlink().suffix == ".db"
    return count


def write(file, *statements):
    """Returns the connection, which keeps a WAL from being folded into the file."""
    database = sqlite3.connect(file, isolation_level=None)
    for statement in statements:
        database.execute(statement)
    return database


def obey_permissions():
    """Takes from root, for the program that it starts next, the right to write anywhere."""
    pr_capbset_drop, cap_dac_override = 24, 1
    ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)


class QueryServer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *options, **popen):
        return self.enterContext(Service(PROGRAM, *with_defaults(PATIENT, options), cwd=self.folder, **popen))

    def flood(self, service, database, count, sql=RUNAWAY):
        return [post(self.enterContext(service.connect()), database, sql) for _ in range(count)]

    def test_makes_demos_once_and_answers_in_json(self):
        total = self.start().call("POST", "/databases/demo-2", b"SELECT sum(cents) FROM orders")[1]["rows"]
        service = self.start()
        self.assertEqual(service.call("GET", "/databases")[1], {"databases": [f"demo-{i}" for i in range(1, 5)]})
        self.assertEqual(service.call("POST", "/databases/demo-2", b"select sum(cents) from orders")[1]["rows"], total)
        sql = "\ufeff-- types\r\nSELECT 1 AS a, 1.5 AS b, 'é\"' AS c, x'00ff' AS d, NULL AS e, '' AS f;\r\n\r\n"
        status, answer = service.call("POST", "/databases/demo-1", sql.encode())
        self.assertEqual((status, answer["columns"], answer["rows"], answer["partial"]),
                         (200, list("abcdef"), [[1, 1.5, 'é"', {"hex": "00ff"}, None, ""]], False))
        self.assertEqual(service.call("POST", "/databases/demo-1", b"SELECT * FROM json_each('[7]')")[0], 200)

    def test_a_tenant_can_only_read_and_only_its_own_database(self):
        service = self.start()
        before = {path: path.read_bytes() for path in self.folder.rglob("*.db")}
        for sql in [b"DELETE FROM orders", b"CREATE TEMP TABLE t(x)", b"ATTACH 'databases/demo-2.db' AS other",
                    b"VACUUM INTO 'copy.db'", b"PRAGMA writable_schema = 1", b"SELECT * FROM pragma_database_list",
                    b"SELECT load_extension('x')", b"SELECT FTS3_TOKENIZER('simple')", b"BEGIN", b"SELECT 1; SELECT 2",
                    b"SELECT 1\0; DROP TABLE orders", b"", b"SELEC", b"SELECT zeroblob(1e9)", b"SELECT " + b"1+" * 20000 + b"1"]:
            self.assertEqual(service.call("POST", "/databases/demo-1", sql)[0], 400, sql[:50])
        for name in ["../databases/demo-2", "demo-1/../demo-2", "demo-1.db", "%2e%2e", "file:demo-1", ""]:
            self.assertEqual(service.call("POST", "/databases/" + name, b"SELECT 1")[0], 404)
        self.assertEqual({path: path.read_bytes() for path in self.folder.rglob("*.db")}, before)

    def test_deeply_nested_sql_harms_nobody(self):
        service = self.start()
        chain = "WITH a0 AS (SELECT 1)" + "".join(f",a{i + 1} AS(SELECT*FROM a{i})" for i in range(300)) + "SELECT*FROM a300"
        doubling = "WITH a0 AS (SELECT 1)" + "".join(f",a{i + 1} AS(SELECT 1 FROM a{i},a{i})" for i in range(40)) + "SELECT*FROM a40"
        self.assertEqual(service.call("POST", "/databases/demo-1", chain.encode())[1]["rows"], [[1]])
        self.assertEqual(service.call("POST", "/databases/demo-1", doubling.encode())[0], 400)

    def test_a_quota_or_the_size_limit_gives_the_rows_so_far(self):
        for time, cpu, reason in [("2", "60", "timeQuota"), ("60", "1", "cpuQuota")]:
            answer = self.start("--time-quota", time, "--cpu-quota", cpu).call("POST", "/databases/demo-1", RUNAWAY)[1]
            self.assertEqual((answer["rows"], answer["partial"], answer["reason"]), ([[1], [2], [3]], True, reason))
        answer = self.start("--max-result", "17").call("POST", "/databases/demo-1", COUNTING + b"SELECT i FROM n")[1]
        self.assertEqual((answer["rows"], answer["reason"]), ([[1], [2], [3], [4]], "resultSize"))

    def test_with_the_budget_exhausted_the_flood_is_refused_and_another_tenant_is_served(self):
        service = self.start("--connections", "2", "--queue", "40", "--cpu-quota", "0.2")
        self.assertEqual(metrics(service)["weft_overloaded"], 0)
        flood = []
        while not metrics(service)['weft_tenant_tasks_rejected_total{tenant="demo-1"}']:
            flood += self.flood(service, "demo-1", 10)
        self.assertEqual(service.call("GET", "/readyz")[0], 503)
        self.assertEqual(service.call("POST", "/databases/demo-2", b"SELECT 1")[0], 200)
        self.assertGreater(metrics(service)["weft_tasks_queued"], 10, "it did not wait behind the flood")
        answers = [read_to_end(connection) for connection in flood]
        for answer in answers:
            self.assertRegex(answer, rb'(?s)^HTTP/1.0 (200.*"partial":true|503.*Retry-After: [1-9])')
        await_metric(service, 'weft_tenant_tasks_over_quota_total{tenant="demo-1"}', 42)
        while metrics(service)["weft_overloaded"]:
            pass
        self.assertLessEqual(open_databases(service), 2)

    def test_behind_haproxy_what_a_full_instance_refuses_is_served_by_the_other(self):
        full = self.start("--connections", "1", "--queue", "0")
        free = self.start()
        self.flood(full, "demo-1", 1)
        await_metric(full, "weft_tasks_running", 1)
        # HAProxy is given a socket that is already listening.
        front = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        addresses = {"LISTEN": f"fd@{front.fileno()}", "FIRST": f"127.0.0.1:{full.port}", "SECOND": f"127.0.0.1:{free.port}"}
        proxy = self.enterContext(subprocess.Popen(["haproxy", "-db", "-f", DEPLOY / "haproxy.cfg"], pass_fds=[front.fileno()],
                                                   env={**addresses, "PATH": os.environ["PATH"] + ":/usr/sbin"}))
        self.addCleanup(proxy.terminate)

        def ask(number):
            with socket.create_connection(front.getsockname(), timeout=60) as connection:
                return json.loads(read_to_end(post(connection, "demo-2", b"SELECT %d" % number)).partition(b"\r\n\r\n")[2])

        with concurrent.futures.ThreadPoolExecutor(8) as clients:
            self.assertEqual([answer.get("rows") for answer in clients.map(ask, range(100))], [[[i]] for i in range(100)])
        self.assertGreater(metrics(full)['weft_tenant_tasks_rejected_total{tenant="demo-2"}'], 0)

    def test_the_kubernetes_manifest_names_what_there_is(self):
        manifest = (DEPLOY / "kubernetes.yaml").read_text()
        service = self.start()
        for option in re.findall(r'"(--[a-z-]+)"', manifest):
            self.assertIn(option, output_of(PROGRAM, "--help"))
        for path in re.findall(r"path: (/\w+)", manifest):
            self.assertEqual(service.statuses(b"GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % path.encode()), [200])
        self.assertIn(re.search(r"metric: {name: (\w+)}", manifest)[1], metrics(service))

    def test_refuses_a_bad_folder_or_weight_by_name(self):
        def complaint(*options):
            result = subprocess.run([PROGRAM, "-l", "127.0.0.1:0", *options], capture_output=True, text=True, cwd=self.folder, timeout=60)
            self.assertNotEqual(result.returncode, 0)
            return result.stderr

        self.assertIn("no file named NAME.db", complaint("-d", "."))
        self.assertIn("no database nobody", complaint("-w", "nobody=2"))
        self.assertIn("NAME=N", complaint("-w", "demo-1=0"))
        with contextlib.closing(sqlite3.connect(self.folder / "databases/Own.DB")) as own:
            own.execute("CREATE TABLE t (x)")
        self.assertEqual(metrics(self.start("-w", "Own=3"))['weft_tenant_weight{tenant="Own"}'], 3)
        (self.folder / "text.db").write_text("this is no database" * 20)
        self.assertIn("text.db: file is not a database", complaint("-d", "."))

    def test_serves_any_name_and_suffix_and_skips_what_it_cannot_open(self):
        served = ["Café Nord.db", "x.sqlite", "Y.SQLite3", "z.DB3", "100% a+b?#.db", "v1.2.s3db"]
        for file in [*served, "x.sqlite3", "old.db.bak", os.fsdecode(b"caf\xe9.db")]:
            write(self.folder / file, "CREATE TABLE t AS SELECT '%s'" % Path(file).suffix).close()
        (self.folder / "text.db").write_text("this is no database" * 20)
        (self.folder / "gone.db").symlink_to("nowhere")
        os.mkfifo(self.folder / "pipe.db")
        service = self.start("-d", self.folder, "-w", "text=2", errors="replace")
        self.assertEqual(service.call("GET", "/databases")[1], {"databases": sorted(Path(file).stem for file in served)})
        for file in map(Path, served):
            path = "/databases/" + urllib.parse.quote(file.stem, safe="+")
            self.assertEqual(service.call("POST", path, b"SELECT * FROM t")[1]["rows"], [[file.suffix]])
        for name in ["100%", "%4", "%zz", "%-1"]:
            self.assertEqual(service.call("POST", "/databases/" + name, b"SELECT 1")[0], 400)
        service.process.kill()
        log = service.log()
        for reason in ["x.sqlite3: x.sqlite has the same name", "old.db.bak: its name ends in none of .db", "is not UTF-8",
                       "text.db: file is not a database", "gone.db: No such file", "pipe.db: it is not a regular file"]:
            self.assertIn(reason, log)

    def test_reads_databases_in_wal_mode_from_a_read_only_folder(self):
        mount = self.folder / "mount"
        mount.mkdir()
        one_row = ["PRAGMA journal_mode = WAL", "CREATE TABLE t AS SELECT 1"]
        write(mount / "closed.db", *one_row).close()
        with contextlib.closing(write(self.folder / "open.db", *one_row)):
            for name, suffixes in [("logged", ["", "-wal"]), ("indexed", ["", "-wal", "-shm"])]:
                for suffix in suffixes:
                    shutil.copy(self.folder / f"open.db{suffix}", mount / f"{name}.db{suffix}")

        def set_modes(of_folder, of_files):
            for file in mount.iterdir():
                file.chmod(of_files)
            mount.chmod(of_folder)

        def rows(name):
            return service.call("POST", "/databases/" + name, b"SELECT * FROM t")[1].get("rows")

        set_modes(0o555, 0o444)
        before = {file: file.read_bytes() for file in mount.iterdir()}
        service = self.start("-d", mount, preexec_fn=obey_permissions)
        self.assertEqual([rows(name) for name in ["closed", "logged", "indexed"]], [[[1]]] * 3)
        self.assertEqual({file: file.read_bytes() for file in mount.iterdir()}, before)

        set_modes(0o755, 0o644)
        with contextlib.closing(write(mount / "closed.db", "INSERT INTO t VALUES (2)")):
            set_modes(0o555, 0o444)
            self.assertEqual(rows("closed"), [[1], [2]])
            set_modes(0o755, 0o644)
        service.process.kill()
        self.assertEqual(service.log(), "")
