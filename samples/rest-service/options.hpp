#pragma once

#include <variant>

#include "connection.hpp"

namespace rest {

struct Options {
  std::string address;
  StoreOptions store;
  Limits limits;
  std::string certificateFile;  ///< Empty for plain HTTP.
  std::string keyFile;
};

enum class ExitStatus { success = 0, failure = 1, badInput = 2 };

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, ExitStatus> parseOptions(int argc, char** argv);

}  // namespace rest
