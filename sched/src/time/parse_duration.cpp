#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <weft/duration.hpp>

namespace weft {
namespace {

using namespace std::chrono_literals;

struct TimeUnit {
  std::string_view name;
  std::chrono::nanoseconds length;
};

constexpr std::array<TimeUnit, 7> timeUnits{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"min", 1min}, {"s", 1s}, {"ms", 1ms}, {"us", 1us}}};

// Removes the longest start of `text` that has only these characters, and returns it.
std::string_view takeAll(std::string_view characters, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

Duration parseDuration(std::string_view text) {
  std::chrono::duration<double, std::nano> total{};
  takeAll(" +", text);
  for (bool first = true; first || !text.empty(); first = false) {
    double count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    takeAll(" ", text);
    const bool isPlain = first && text.empty();
    const std::string_view name = isPlain ? "s" : takeAll("abcdefghijklmnopqrstuvwxyz", text);
    const auto* unit = std::ranges::find(timeUnits, name, &TimeUnit::name);
    if (error != std::errc() || !std::isfinite(count) || count < 0 || unit == timeUnits.end()) {
      throw std::invalid_argument("give a duration such as 500ms, 5s or 1h30m, or plain seconds");
    }
    total += count * unit->length;
    takeAll(" ", text);
  }
  // To the nearest, since a decimal fraction may lie just above its true value as a double.
  return decltype(total)(std::round(total.count()));
}

}  // namespace weft
