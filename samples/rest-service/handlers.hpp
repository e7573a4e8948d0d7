#pragma once

#include "http-server/messages.hpp"
#include "item_store.hpp"

namespace rest {

/// The whole API, as a `web::Handler`. It blocks, and works the same on any kind of thread.
web::Response handle(ItemStore& store, const web::Request& request);

}  // namespace rest
