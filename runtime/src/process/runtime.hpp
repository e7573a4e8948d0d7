#pragma once

#include "io/src/driver/reactor.hpp"
#include "sched/src/testclock/test_clock_driver.hpp"

namespace weft::detail {

// Call these only after `Scheduler::instance` has returned.

const Reactor& startedReactor() noexcept;
TestClockDriver& testClockDriver() noexcept;

}  // namespace weft::detail
