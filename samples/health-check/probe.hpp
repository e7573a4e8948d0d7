#pragma once

#include <optional>
#include <weft/tls.hpp>

#include "options.hpp"
#include "targets.hpp"

namespace health {

struct Probe {
  std::optional<std::string> fault;  ///< Empty if the target is up.
  std::chrono::nanoseconds took{};
};

/// Tries one target. Any threads may use it at once.
class Prober {
 public:
  /// Throws `BadInput`.
  Prober(const Options& options, const std::vector<Target>& targets);

  [[nodiscard]] Probe probe(const Target& target) const;

 private:
  [[nodiscard]] std::optional<std::string> faultOf(const Target& target,
                                                   weft::Deadline deadline) const;

  std::chrono::nanoseconds timeout_;
  std::string udpMessage_;
  std::optional<weft::TlsClientContext> tls_;
};

}  // namespace health
