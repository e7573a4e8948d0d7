#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace health {

struct Options {
  [[nodiscard]] bool demo() const { return targets.empty() && files.empty(); }

  std::vector<std::string> targets;
  std::vector<std::string> files;
  std::chrono::nanoseconds interval{};
  std::chrono::nanoseconds timeout{};
  std::optional<int> rounds;
  bool once = false;
  bool changesOnly = false;
  std::string caFile;
  std::string udpMessage = "ping\n";
};

enum class ExitStatus { success = 0, failure = 1, badInput = 2, targetDown = 3 };

/// Gives a status in place of options after it has printed the help or an error.
std::variant<Options, ExitStatus> parseOptions(int argc, char** argv);

}  // namespace health
