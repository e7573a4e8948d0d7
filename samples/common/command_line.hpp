#pragma once

// The kinds of option that the samples share.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <stdexcept>
#include <string>

#include "durations.hpp"

namespace samples {

/// `length` is anything that takes a `std::chrono::nanoseconds`.
template <class Length>
CLI::Option* addDuration(CLI::App& app, const std::string& names, Length& length,
                         const std::string& meaning) {
  auto set = [name = names.substr(names.find("--")), &length](const std::string& text) {
    try {
      length = parseDuration(text);
    } catch (const std::invalid_argument& flaw) {
      throw CLI::ValidationError(name, flaw.what());
    }
  };
  CLI::Option* option = app.add_option_function<std::string>(names, set, meaning);
  if constexpr (requires { formatDuration(length); }) {
    option->default_str(formatDuration(length));
  } else if constexpr (requires { length.nanoseconds(); }) {
    option->default_str(formatDuration(length.nanoseconds()));
  }
  return option->type_name("DURATION");
}

/// For a file that a library opens by its name. `-` is standard input.
inline CLI::Option* addInputFile(CLI::App& app, const std::string& names, std::string& path,
                                 const std::string& meaning) {
  auto set = [&path](const std::string& text) { path = text == "-" ? "/dev/stdin" : text; };
  return app.add_option_function<std::string>(names, set, meaning)->type_name("PATH|-");
}

/// Call it after parsing. Standard input can be read only once.
inline void requireOneReaderOfInput(CLI::App& app) {
  bool taken = false;
  for (const CLI::Option* option : app.get_options()) {
    if (!option->get_type_name().starts_with("PATH|-")) continue;
    for (const std::string& value : option->results()) {
      if (value != "-") continue;
      if (taken) throw CLI::ValidationError(option->get_name(), "only one file can be -");
      taken = true;
    }
  }
}

}  // namespace samples
