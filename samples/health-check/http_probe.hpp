#pragma once

#include <weft/stream.hpp>

#include "target.hpp"

namespace health {

/// Sends a GET, and reads the header of the answer. Says what is wrong, unless it is 2xx or 3xx.
std::optional<std::string> probeHttp(weft::Stream& server, const Target& target,
                                     weft::Deadline deadline);

}  // namespace health
