#pragma once

#include <variant>

#include "http-server/server_options.hpp"
#include "item_store.hpp"

namespace rest {

struct Options {
  web::ServerOptions server;
  StoreOptions store;
};

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, web::ExitStatus> parseOptions(int argc, char** argv);

}  // namespace rest
