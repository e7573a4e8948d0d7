// Read-only SQL on many SQLite databases, each of them a tenant. docs/node-addon.md is the manual.
'use strict';

const binding = require('./binding.node');

// The default and the least value of each option that is a whole number.
const LIMITS = {
  demos: {initial: 0, min: 0},
  maxRunning: {initial: 2, min: 1},
  maxQueued: {initial: 64, min: 0},
  timeQuotaMs: {initial: 5000, min: 1},
  cpuQuotaMs: {initial: 1000, min: 1},
  maxResultBytes: {initial: 1 << 20, min: 1},
};
const MAX_LIMIT = 2 ** 31 - 1;
const MAX_WEIGHT = 1_000_000;

class TenantError extends Error {
  name = 'TenantError';

  constructor({message, ...details}) {
    super(message);
    Object.assign(this, details);
  }
}

function unwrap(outcome) {
  if (outcome.code) throw new TenantError(outcome);
  return outcome;
}

function requireString(name, value) {
  if (typeof value !== 'string') throw new TypeError(`${name} must be a string`);
}

function requireInteger(name, value, min, max) {
  if (!Number.isInteger(value) || value < min || value > max) {
    throw new RangeError(`${name} must be a whole number from ${min} to ${max}`);
  }
}

class Databases {
  #handle;
  #inFlight = new Set();
  #closed = null;

  constructor({handle, names}) {
    this.#handle = handle;
    this.names = Object.freeze(names);
  }

  async query(name, sql, parameters = []) {
    requireString('the name of the database', name);
    requireString('the SQL', sql);
    if (!Array.isArray(parameters)) throw new TypeError('the parameters must be an array');
    if (this.#closed) throw new TenantError({code: 'CLOSED', message: 'the databases were closed'});
    const outcome = binding.query(this.#handle, name, sql, parameters);
    this.#inFlight.add(outcome);
    try {
      return unwrap(await outcome);
    } finally {
      this.#inFlight.delete(outcome);
    }
  }

  close() {
    if (!this.#closed) {
      binding.cancel(this.#handle);
      this.#closed = Promise.all(this.#inFlight).then(() => binding.release(this.#handle));
    }
    return this.#closed;
  }
}

async function open(folder, {weights = {}, ...limits} = {}) {
  requireString('the folder', folder);
  const unknown = Object.keys(limits).find((name) => !Object.hasOwn(LIMITS, name));
  if (unknown) throw new TypeError(`there is no option ${unknown}`);
  const options = {folder, weights: Object.entries(weights)};
  for (const [name, {initial, min}] of Object.entries(LIMITS)) {
    options[name] = limits[name] ?? initial;
    requireInteger(name, options[name], min, MAX_LIMIT);
  }
  for (const [name, weight] of options.weights) requireInteger(`the weight of ${name}`, weight, 1, MAX_WEIGHT);
  return new Databases(unwrap(await binding.open(options)));
}

function metrics() {
  return unwrap(binding.metrics());
}

module.exports = {open, metrics, TenantError};
