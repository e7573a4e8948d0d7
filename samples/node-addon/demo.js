// One tenant floods the process with endless queries, and another still gets its answer.
'use strict';

const {open} = require('sqlite-tenants');

const ENDLESS = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n';

async function main() {
  const databases = await open('databases', {demos: 4, maxQueued: 8, timeQuotaMs: 60_000, cpuQuotaMs: 60_000});
  const [noisy, quiet = noisy] = databases.names;
  const flood = Array.from({length: 100}, () => databases.query(noisy, ENDLESS).catch((error) => error.code));

  const {rows, runningMs} = await databases.query(quiet, 'SELECT name FROM sqlite_master WHERE type = ?', ['table']);
  console.log(`${quiet} listed its tables (${rows.join(', ')}) in ${runningMs.toFixed(1)} ms`);

  await databases.close();
  const codes = await Promise.all(flood);
  for (const code of new Set(codes)) {
    console.log(`${noisy} had ${codes.filter((each) => each === code).length} queries end with ${code}`);
  }

  const strict = await open('databases', {timeQuotaMs: 60_000, cpuQuotaMs: 20});
  const {code, cpuMs} = await strict.query(noisy, ENDLESS).catch((error) => error);
  console.log(`With a quota of 20 ms, the same query ended with ${code} after ${cpuMs.toFixed(1)} ms`);
  await strict.close();
}

main();
