#pragma once

#include <weft/http/router.hpp>

#include "item_store.hpp"

namespace rest {

/// The whole API. Its handlers block, and work the same on any kind of thread.
weft::http::Router routesFor(ItemStore& store);

}  // namespace rest
