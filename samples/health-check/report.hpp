#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "round.hpp"

namespace health {

/// Prints each round, and remembers enough to say what changed.
class Report {
 public:
  Report(const std::vector<Target>& targets, bool changesOnly);

  void print(const Round& round, std::ostream& out);
  [[nodiscard]] int roundsPrinted() const { return rounds_; }

 private:
  const std::vector<Target>& targets_;
  bool changesOnly_;
  int nameWidth_ = 0;
  int rounds_ = 0;
  weft::Clock::time_point firstBegan_;
  std::vector<bool> wasUp_;
};

}  // namespace health
