// With WEFT_TEST_PREEMPT_NS set, every carrier preempts its thread at that interval.

#include <cstdlib>

#include "sched/src/scheduler/preemption.hpp"

long weftPreemptionInterval() noexcept {
  const char* interval = std::getenv("WEFT_TEST_PREEMPT_NS");
  return interval ? std::strtol(interval, nullptr, 10) : 0;
}
