#pragma once

#include "io/src/driver/reactor.hpp"

namespace weft::detail {

/// Once `Scheduler::instance` has returned.
const Reactor& startedReactor() noexcept;

}  // namespace weft::detail
