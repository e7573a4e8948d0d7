#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace weft::detail {

/// What all the process's HTTP servers count for `/metrics`. Any thread writes them, and all
/// accesses are relaxed, since they order nothing.
struct HttpFigures {
  static constexpr unsigned firstClass = 2;

  std::atomic<std::int64_t> connections{0};
  std::array<std::atomic<std::uint64_t>, 4> responses{};  // 2xx to 5xx.
};

inline constinit HttpFigures httpFigures;

}  // namespace weft::detail
