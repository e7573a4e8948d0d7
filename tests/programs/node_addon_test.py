"""The Node.js addon, in a real Node.js."""

import contextlib
import os
import sqlite3
import subprocess
import tempfile
import unittest
from pathlib import Path

from installed import SOURCE
from service import without_stall_reports

BUILD = Path(os.environ["BUILD"])
# The user's own settings for Node.js can make it print warnings.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("NODE_")}
ENVIRONMENT["NODE_PATH"] = str(BUILD / "samples/node-addon")

# A script that is left waiting for a promise ends without printing "done".
SCRIPT = """
const assert = require('assert').strict;
const {once} = require('events');
const {Worker} = require('worker_threads');
const {open, metrics} = require('sqlite-tenants');
const ENDLESS = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n';
const PATIENT = {timeQuotaMs: 1e6, cpuQuotaMs: 1e6};
const failure = (promise) => promise.then(() => assert.fail('it succeeded'), (error) => error);
const inWorker = (body) => new Worker(
  `const {open} = require('sqlite-tenants'), {parentPort} = require('worker_threads');
   const ENDLESS = '${ENDLESS}', PATIENT = ${JSON.stringify(PATIENT)}; (${body})()`, {eval: true});
// When this returns, endless queries are running and queued.
async function keepBusy() {
  const databases = await open('.', PATIENT);
  for (let i = 0; i < 5; ++i) databases.query('a', ENDLESS);
  await databases.query('b', 'SELECT 1');
}
(async () => { %s })().then(() => console.log('done'));
"""
# SQLite sleeps 100 ms for a locked database. That counts as time on the carrier unless it parks.
SLEEPS_FOR_A_LOCK = """
const databases = await open('.', PATIENT);
console.log('opened');
await once(process.stdin, 'data');
const {code, runningMs, cpuMs} = await failure(databases.query('a', 'SELECT * FROM t'));
assert.equal(code, 'BUSY');
assert.ok(%s >= 50, `it ran for ${runningMs} ms, with ${cpuMs} ms on the carrier`);
"""


class NodeAddon(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        for name, encoding in [("a", "UTF-8"), ("b", "UTF-16")]:
            with contextlib.closing(sqlite3.connect(self.root / f"{name}.db")) as database:
                database.executescript(f"PRAGMA synchronous = OFF; PRAGMA encoding = '{encoding}';"
                                       f"CREATE TABLE t (owner); INSERT INTO t VALUES ('{name}')")

    def start(self, *arguments, **environment):
        process = subprocess.Popen(["node", *arguments], cwd=self.root, text=True, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   env={**ENVIRONMENT, **environment})
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, text=None):
        output, errors = process.communicate(text, timeout=120)
        self.assertEqual((process.returncode, without_stall_reports(errors)), (status, ""))
        return output

    def check(self, body, **environment):
        self.assertEqual(self.finish(self.start("--expose-gc", "-e", SCRIPT % body, **environment)), "done\n")

    def test_parameters_stay_values_and_keep_their_types(self):
        self.check(r"""
          const databases = await open('.', PATIENT);
          assert.deepEqual(databases.names, ['a', 'b']);
          const values = [null, 7, 1.5, 2n ** 62n + 1n, "x'); DROP TABLE t; --\0é", '', Buffer.from([0, 255]), Buffer.alloc(0)];
          for (const name of databases.names) {
            const {columns, rows} = await databases.query(name, `SELECT owner, ${values.map(() => '?')} FROM t`, values);
            assert.deepEqual([columns[0], rows], ['owner', [[name, ...values]]]);
          }
          assert.deepEqual((await databases.query('a', 'SELECT ? / 2, ?', [7, true])).rows, [[3, 1]]);
        """)

    def test_bad_input_is_named(self):
        self.check("""
          await assert.rejects(open('missing'), /missing is not a folder/);
          await assert.rejects(open('.', {maxRunning: 0}), /maxRunning must be a whole number from 1/);
          await assert.rejects(open('.', {quota: 1}), /no option quota/);
          await assert.rejects(open('.', {weights: {c: 2}}), /no database c/);
          const databases = await open('.', PATIENT);
          for (const [message, ...query] of [
            [/no database c/, 'c', 'SELECT 1'], [/syntax error/, 'a', 'SELEC'], [/only SELECT/, 'a', 'DELETE FROM t'],
            [/for 1 parameters, and got 0/, 'a', 'SELECT ?'], [/64 bits/, 'a', 'SELECT ?', [2n ** 64n]],
            [/must be null/, 'a', 'SELECT ?', [{}]], [/must be null/, 'a', 'SELECT ?', [undefined]],
            [/NaN/, 'a', 'SELECT ?', [NaN]], [/64 KiB/, 'a', 'SELECT ?', ['x'.repeat(70000)]],
          ]) await assert.rejects(databases.query(...query), {code: 'BAD_QUERY', message});
          await assert.rejects(databases.query('a', 1), TypeError);
        """)

    def test_each_instance_has_its_own_quotas(self):
        self.check("""
          const [cpu, time, size] = await Promise.all(
            [{cpuQuotaMs: 10}, {timeQuotaMs: 10}, {maxResultBytes: 200}].map((limit) => open('.', {...PATIENT, ...limit})));
          const errors = await Promise.all([cpu.query('a', ENDLESS), time.query('a', ENDLESS),
                                            size.query('a', ENDLESS.replace('count(*)', 'i'))].map(failure));
          assert.deepEqual(errors.map((error) => error.code), ['CPU_QUOTA', 'TIME_QUOTA', 'RESULT_SIZE']);
          assert.deepEqual(errors[2].rows, [[1], [2], [3]]);
          await cpu.close();
          assert.deepEqual((await size.query('b', 'SELECT 1')).rows, [[1]]);
          assert.equal(metrics().match(/^weft_tenant_cpu_seconds_total{tenant="a"/gm).length, 1);
        """)

    def test_an_overloaded_tenant_is_refused_others_are_served_and_close_cancels(self):
        self.check("""
          const databases = await open('.', {...PATIENT, maxRunning: 1, maxQueued: 2});
          const accepted = [1, 2, 3].map(() => failure(databases.query('a', ENDLESS)));
          const refused = await failure(databases.query('a', 'SELECT 1'));
          assert.equal(refused.code, 'OVERLOADED');
          assert.ok(refused.retryAfterMs >= 10);
          assert.deepEqual((await databases.query('b', 'SELECT * FROM t')).rows, [['b']]);
          await databases.close();
          accepted.push(failure(databases.query('b', 'SELECT 1')));
          assert.deepEqual((await Promise.all(accepted)).map((error) => error.code), Array(4).fill('CLOSED'));
        """, WEFT_CARRIERS="1", WEFT_MAX_SPARE_CARRIERS="0")

    def test_the_files_are_closed_when_close_resolves(self):
        self.check("""
          const {readdirSync, statSync} = require('fs');
          const file = statSync('a.db');
          const isOpen = () => readdirSync('/proc/self/fd').some((descriptor) => {
            const each = statSync(`/proc/self/fd/${descriptor}`, {throwIfNoEntry: false});
            return each?.dev === file.dev && each.ino === file.ino;
          });
          const databases = await open('.', PATIENT);
          await databases.query('a', 'SELECT * FROM t');
          assert.ok(isOpen());
          await databases.close();
          assert.ok(!isOpen());
        """)

    def test_results_do_not_pile_up_behind_a_blocked_loop(self):
        self.check("""
          const databases = await open('.', {...PATIENT, maxRunning: 1, maxQueued: 2});
          const ask = () => databases.query('a', 'SELECT 1').then(() => 'answered', (error) => error.code);
          const answers = [ask(), ask(), ask()];
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
          answers.push(ask(), ask());
          const codes = await Promise.all(answers);
          assert.deepEqual(codes.slice(0, 3), Array(3).fill('answered'));
          assert.ok(codes.includes('OVERLOADED'));
        """)

    def test_a_query_outlives_a_collected_instance(self):
        self.check("""
          let databases = await open('.', {...PATIENT, cpuQuotaMs: 20});
          const {code} = await failure([databases.query('a', ENDLESS), databases = null, gc()][0]);
          assert.equal(code, 'CPU_QUOTA');
          gc();
        """)

    def test_the_process_exits_with_work_in_flight(self):
        busy_worker = "await once(inWorker(`async () => { await (${keepBusy})(); parentPort.postMessage(0); }`), 'message');"
        for before in ["await keepBusy();", busy_worker]:
            self.assertEqual(self.finish(self.start("-e", SCRIPT % (before + "process.exit(3);")), status=3), "")

    def test_workers_come_and_go_also_with_work_in_flight(self):
        # The main thread does not load the addon, so Node.js would unload it between the workers.
        script = SCRIPT.replace("const {open, metrics} = require('sqlite-tenants');", "") % """
          const busy = inWorker(`async () => { await (${keepBusy})(); parentPort.postMessage(0); }`);
          await once(busy, 'message');
          await busy.terminate();
          const ask = async () => parentPort.postMessage((await (await open('.', PATIENT)).query('a', 'SELECT * FROM t')).rows);
          const answers = await Promise.all([1, 2].map(() => once(inWorker(ask), 'message')));
          assert.deepEqual(answers.flat(3), ['a', 'a']);
        """
        self.assertEqual(self.finish(self.start("-e", script)), "done\n")

    def test_standard_calls_park_only_with_libweft_preloaded(self):
        for preload, slept in [("", "cpuMs"), (str(BUILD / "hooks/libweft.so"), "runningMs - cpuMs")]:
            process = self.start("-e", SCRIPT % (SLEEPS_FOR_A_LOCK % slept), LD_PRELOAD=preload)
            self.assertEqual(process.stdout.readline(), "opened\n")
            with contextlib.closing(sqlite3.connect(self.root / "a.db")) as writer:
                writer.execute("BEGIN EXCLUSIVE")
                self.assertEqual(self.finish(process, text="locked\n"), "done\n")

    def test_the_demo_runs(self):
        self.assertRegex(self.finish(self.start(SOURCE / "samples/node-addon/demo.js")),
                         r"(?s)^demo-2 listed its tables \(orders\).*demo-1 had 90 queries end with OVERLOADED.*CPU_QUOTA")
