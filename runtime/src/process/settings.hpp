#pragma once

#include <weft/configure.hpp>

#include "io/src/driver/reactor.hpp"
#include "runtime/src/executor/admission.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {

struct Settings {
  SchedulerSettings scheduler;
  std::size_t maxBlockingThreads;
  IoChoice io;
  AdmissionLimits admission;
};

/// Throws `std::invalid_argument` naming the bad option.
void validate(const RuntimeOptions& options);

/// Takes over the options that `later` sets.
void merge(RuntimeOptions& into, const RuntimeOptions& later);

/// Fills in what valid `options` leave open from the environment and the machine. Throws
/// `std::invalid_argument` naming a bad variable.
Settings resolveSettings(const RuntimeOptions& options);

}  // namespace weft::detail
