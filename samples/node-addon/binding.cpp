// The functions that sqlite-tenants.js calls. That file checks the options, and turns an outcome
// that has a `code` into a rejection.

#include <array>
#include <chrono>
#include <memory>
#include <weft/load.hpp>

#include "event_loop.hpp"
#include "js_values.hpp"
#include "tenants.hpp"

namespace addon {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;
using Arguments = std::array<napi_value, 4>;
// JavaScript holds one of these for each instance, and so does each query in flight.
using Handle = std::shared_ptr<Tenants>;

Handle& handleOf(napi_env env, napi_value value) {
  return *static_cast<Handle*>(call<void*>(napi_get_value_external, env, value));
}

void setTime(napi_env env, napi_value outcome, const char* name, Milliseconds time) {
  setProperty(env, outcome, name, toJs(env, time.count()));
}

void setFailure(napi_env env, napi_value outcome, const std::string& code,
                const std::string& message) {
  setProperty(env, outcome, "code", toJs(env, code));
  setProperty(env, outcome, "message", toJs(env, message));
}

void setCancelled(napi_env env, napi_value outcome, weft::CancelReason reason) {
  switch (reason) {
    case weft::CancelReason::timeQuota:
      return setFailure(env, outcome, "TIME_QUOTA", "the query has used up its time quota");
    case weft::CancelReason::cpuQuota:
      return setFailure(env, outcome, "CPU_QUOTA", "the query has used up its CPU quota");
    default:
      return setFailure(env, outcome, "CLOSED", "the databases were closed");
  }
}

// Returns an object that `fill` has filled in, or that describes what it threw.
napi_value outcomeOf(napi_env env, const std::function<void(napi_value)>& fill) {
  napi_value outcome = call(napi_create_object, env);
  try {
    fill(outcome);
  } catch (const weft::Rejected& rejected) {
    setFailure(env, outcome, "OVERLOADED", "too many queries are waiting");
    setTime(env, outcome, "retryAfterMs", rejected.retryAfter());
  } catch (const weft::TaskCancelled& cancelled) {
    setCancelled(env, outcome, cancelled.reason());
  } catch (const query::BadQuery& error) {
    setFailure(env, outcome, "BAD_QUERY", error.what());
  } catch (const query::Busy& error) {
    setFailure(env, outcome, "BUSY", error.what());
  } catch (const std::exception& error) {
    setFailure(env, outcome, "FAILED", error.what());
  }
  return outcome;
}

Options toOptions(napi_env env, napi_value object) {
  auto number = [&](const char* name) { return toNumber(env, property(env, object, name)); };
  Options options;
  options.folder = toString(env, property(env, object, "folder"));
  options.demos = static_cast<int>(number("demos"));
  for (napi_value entry : elementsOf(env, property(env, object, "weights"))) {
    const std::vector<napi_value> pair = elementsOf(env, entry);
    options.weights[toString(env, pair.at(0))] = static_cast<unsigned>(toNumber(env, pair.at(1)));
  }
  options.limits.maxRunning = static_cast<std::size_t>(number("maxRunning"));
  options.limits.maxQueued = static_cast<std::size_t>(number("maxQueued"));
  options.limits.timeQuota = Milliseconds(number("timeQuotaMs"));
  options.limits.cpuQuota = Milliseconds(number("cpuQuotaMs"));
  options.maxResultBytes = static_cast<std::size_t>(number("maxResultBytes"));
  return options;
}

void setOpened(napi_env env, napi_value outcome, Handle tenants) {
  std::vector<std::string> names;
  for (const auto& [name, file] : tenants->catalogue()) names.push_back(name);
  setProperty(env, outcome, "names", toJs(env, names));
  auto handle = std::make_unique<Handle>(std::move(tenants));
  const napi_finalize destroy = [](napi_env /*env*/, void* own, void* /*hint*/) {
    delete static_cast<Handle*>(own);
  };
  napi_value external = call(napi_create_external, env, handle.get(), destroy, nullptr);
  [[maybe_unused]] const Handle* ownedByJs = handle.release();
  setProperty(env, outcome, "handle", external);
}

void setResult(napi_env env, napi_value outcome, weft::Future<Table>& future) {
  const weft::TaskTimes times = *future.times();
  setTime(env, outcome, "queuedMs", times.queued);
  setTime(env, outcome, "runningMs", times.running);
  setTime(env, outcome, "cpuMs", times.cpu);
  const Table table = future.get();
  setProperty(env, outcome, "columns", toJs(env, table.columns));
  setProperty(env, outcome, "rows", toJs(env, table.rows));
  if (table.interruptedBy) setCancelled(env, outcome, *table.interruptedBy);
  if (table.tooLarge)
    setFailure(env, outcome, "RESULT_SIZE", "the result is larger than maxResultBytes");
}

// open(options)
napi_value openFolder(napi_env env, const Arguments& arguments) {
  EventLoop& loop = EventLoop::of(env);
  return loop.submit(
      loop.executor(),
      [options = toOptions(env, arguments[0])] { return std::make_shared<Tenants>(options); },
      [env](weft::Future<Handle>& future) {
        return outcomeOf(env, [&](napi_value outcome) { setOpened(env, outcome, future.get()); });
      });
}

// query(handle, name, sql, parameters)
napi_value startQuery(napi_env env, const Arguments& arguments) {
  const Handle& handle = handleOf(env, arguments[0]);
  const std::string name = toString(env, arguments[1]);
  std::vector<query::Value> parameters;
  for (napi_value each : elementsOf(env, arguments[3]))
    parameters.push_back(toParameter(env, each));
  return EventLoop::of(env).submit(
      handle->executorOf(name),
      [&tenants = *handle, name, sql = toString(env, arguments[2]),
       parameters = std::move(parameters)] { return tenants.run(name, sql, parameters); },
      [env, keptAlive = handle](weft::Future<Table>& future) {
        return outcomeOf(env, [&](napi_value outcome) { setResult(env, outcome, future); });
      });
}

// cancel(handle)
napi_value cancelQueries(napi_env env, const Arguments& arguments) {
  handleOf(env, arguments[0])->cancel();
  return nullptr;
}

// release(handle), after which the handle must not be used.
napi_value releaseHandle(napi_env env, const Arguments& arguments) {
  handleOf(env, arguments[0]).reset();
  return nullptr;
}

napi_value readMetrics(napi_env env, const Arguments& /*arguments*/) {
  return toJs(env, weft::metricsText());
}

// No C++ exception may reach Node.js.
template <napi_value (*function)(napi_env, const Arguments&)>
napi_value entryPoint(napi_env env, napi_callback_info info) try {
  Arguments arguments{};
  std::size_t count = arguments.size();
  check(env, napi_get_cb_info(env, info, &count, arguments.data(), nullptr, nullptr));
  try {
    return function(env, arguments);
  } catch (const std::exception&) {
    return outcomeOf(env, [](napi_value /*outcome*/) { throw; });
  }
} catch (const std::exception& error) {
  napi_throw_error(env, nullptr, error.what());
  return nullptr;
}

napi_value initialise(napi_env env, napi_value exports) try {
  Tenants::configureProcess();
  auto define = [&](const char* name, napi_callback function) {
    setProperty(env, exports, name,
                call(napi_create_function, env, name, NAPI_AUTO_LENGTH, function, nullptr));
  };
  define("open", entryPoint<openFolder>);
  define("query", entryPoint<startQuery>);
  define("cancel", entryPoint<cancelQueries>);
  define("release", entryPoint<releaseHandle>);
  define("metrics", entryPoint<readMetrics>);
  return exports;
} catch (const std::exception& error) {
  napi_throw_error(env, nullptr, error.what());
  return nullptr;
}

}  // namespace
}  // namespace addon

// Node.js calls this on the main thread and on each worker that loads the addon.
NAPI_MODULE_INIT() { return addon::initialise(env, exports); }
