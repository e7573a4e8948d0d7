#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "options.hpp"
#include "target.hpp"

namespace health {

/// Its message has one line for each thing that the user must mend.
class BadInput : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// The targets of the arguments and then of the files. Throws `BadInput`.
std::vector<Target> readTargets(const Options& options);

/// Raises the limit on open files so that all can be probed at once. Throws `BadInput`.
void reserveDescriptors(std::size_t targets);

}  // namespace health
