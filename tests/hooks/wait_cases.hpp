#pragma once

#include <functional>
#include <ostream>
#include <vector>

namespace weft::test {

/// One call that waits, for a row of the table in docs/standard-calls.md.
struct WaitCase {
  using Action = std::function<void()>;
  /// Has a virtual thread call `wait`, and then an ordinary one `wake`, which ends that wait.
  using Run = std::function<void(const std::function<long()>& wait, const Action& wake)>;

  enum class Kind { fails, runsItsCourse, holdsCarrier };

  const char* name;
  /// What it does, and if it parks, what cancellation does to it.
  Kind kind;
  /// Makes what the wait needs, and calls `run`.
  void (*setUp)(const Run& run);
};

inline void PrintTo(const WaitCase& waitCase, std::ostream* out) { *out << waitCase.name; }

std::vector<WaitCase> waitCases(std::initializer_list<WaitCase::Kind> kinds);

}  // namespace weft::test
