#include "durations.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <weft/duration.hpp>

namespace samples {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view name;
  std::chrono::nanoseconds length;
};

constexpr std::array<Unit, 6> units{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}, {"us", 1us}}};

}  // namespace

std::chrono::nanoseconds parseDuration(std::string_view text) {
  const std::chrono::nanoseconds length = weft::parseDuration(text).nanoseconds();
  if (length < 1ms || length > 24h) throw std::invalid_argument("give a duration from 1ms to 24h");
  return length;
}

std::string formatDuration(std::chrono::nanoseconds length) {
  const auto* unit = std::find_if(units.begin(), units.end() - 1,
                                  [&](const Unit& each) { return length % each.length == 0ns; });
  return std::to_string(length / unit->length).append(unit->name);
}

}  // namespace samples
