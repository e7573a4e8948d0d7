#pragma once

#include <weft/stream.hpp>

#include "item_store.hpp"

namespace rest {

struct Limits {
  std::uint32_t headerBytes;
  std::size_t bodyBytes;
  std::chrono::nanoseconds idle;      ///< Before the first byte of a request.
  std::chrono::nanoseconds transfer;  ///< From there to its last, and again for the response.
};

/// Speaks HTTP/1.1 until the client leaves or breaks a limit. If the thread is cancelled, it
/// finishes the request that has begun.
void serveConnection(weft::Stream& client, ItemStore& store, const Limits& limits);

}  // namespace rest
