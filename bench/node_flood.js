// One row of bench/node-addon's table. The arguments are the folder, the load and the seconds.
'use strict';

const {monitorEventLoopDelay, createHistogram} = require('perf_hooks');
const {setTimeout: sleep} = require('timers/promises');
const {open} = require('sqlite-tenants');

const TENANTS = 20;
const CLIENTS = 2000;
const FLOODS = {
  'none': null,
  'look-ups': 'SELECT * FROM orders WHERE id = 12345',
  'scans': 'SELECT customer, sum(cents) FROM orders GROUP BY customer ORDER BY 2 DESC LIMIT 3',
  'large results': 'SELECT * FROM orders LIMIT 4000',
};

async function main(folder, load, seconds) {
  const databases = await open(folder, {demos: TENANTS});
  const [quiet, ...noisy] = databases.names;
  const counts = {answered: 0, refused: 0};
  const latency = createHistogram();
  let running = true;

  async function flood(name) {
    while (running) {
      try {
        await databases.query(name, FLOODS[load]);
        ++counts.answered;
      } catch (error) {
        if (!['OVERLOADED', 'TIME_QUOTA', 'CLOSED'].includes(error.code)) throw error;
        ++counts.refused;
        if (error.retryAfterMs) await sleep(error.retryAfterMs * (1 + Math.random()), null, {ref: false});
      }
    }
  }

  async function lookUp() {
    while (running) {
      const start = process.hrtime.bigint();
      await databases.query(quiet, FLOODS['look-ups']);
      latency.record(process.hrtime.bigint() - start);
      await sleep(5);
    }
  }

  for (let client = 0; FLOODS[load] && client < CLIENTS; ++client) flood(noisy[client % noisy.length]);
  await sleep(200);
  const lag = monitorEventLoopDelay({resolution: 1});
  lag.enable();
  Object.assign(counts, {answered: 0, refused: 0});
  const lookUps = lookUp();
  await sleep(seconds * 1000);
  lag.disable();
  running = false;
  const rates = Object.values(counts).map((count) => count / seconds);
  await lookUps;
  await databases.close();

  // The monitor records the time between the runs of a 1 ms timer.
  const lags = [lag.percentile(50), lag.percentile(99), lag.max].map((time) => Math.max(time / 1e6 - 1, 0));
  console.log(JSON.stringify([...rates, ...lags, latency.percentile(99) / 1e6]));
}

main(...process.argv.slice(2));
