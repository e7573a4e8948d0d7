#pragma once

#include <variant>

#include "common/server_options.hpp"
#include "item_store.hpp"

namespace rest {

struct Options {
  weft::http::ServerOptions server;
  StoreOptions store;
};

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, samples::ExitStatus> parseOptions(int argc, char** argv);

}  // namespace rest
