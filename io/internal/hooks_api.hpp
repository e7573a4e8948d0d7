#pragma once

// All of `io` that the hooks library may use; scripts/check-layers keeps it so.

// Plain helpers.
#include "io/src/base/descriptor.hpp"
#include "io/src/base/pieces.hpp"
#include "io/src/base/sparse_table.hpp"
// Waiting for a descriptor that Weft does not own, or for a child.
#include "io/src/driver/foreign_descriptor.hpp"
#include "io/src/process/child_exit.hpp"
// Files.
#include "io/src/file/file_access.hpp"
#include "io/src/file/file_kind.hpp"
#include "io/src/file/known_descriptors.hpp"
// Sockets and names.
#include "io/src/net/address_lookup.hpp"
#include "io/src/net/queued_connect.hpp"

namespace weft::detail {

/// Accepts from a blocking listener without waiting. The caller must be a fiber. Returns nothing if
/// its carrier has no ring to do that with.
WEFT_FOR_HOOKS std::optional<long> tryAccept(int listener, sockaddr* peer, socklen_t* size,
                                             int flags) noexcept;

}  // namespace weft::detail
