#include "durations.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

namespace samples {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view name;
  std::chrono::nanoseconds length;
};

constexpr std::array<Unit, 7> units{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"min", 1min}, {"s", 1s}, {"ms", 1ms}, {"us", 1us}}};

// Removes the longest start of `text` that has only these characters, and returns it.
std::string_view takeAll(std::string_view characters, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::chrono::nanoseconds parseDuration(std::string_view text) {
  std::chrono::duration<double, std::nano> total{};
  takeAll(" +", text);
  for (bool first = true; first || !text.empty(); first = false) {
    double count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    takeAll(" ", text);
    const bool isPlain = first && text.empty();
    const std::string_view name = isPlain ? "s" : takeAll("abcdefghijklmnopqrstuvwxyz", text);
    const auto* unit = std::ranges::find(units, name, &Unit::name);
    if (error != std::errc() || count < 0 || unit == units.end()) {
      throw std::invalid_argument("give a duration such as 500ms, 5s or 1h30m, or plain seconds");
    }
    total += count * unit->length;
    takeAll(" ", text);
  }
  if (!(total.count() >= 1e6 && total <= 24h)) {  // A NaN fails the first comparison.
    throw std::invalid_argument("give a duration from 1ms to 24h");
  }
  return std::chrono::round<std::chrono::nanoseconds>(total);
}

std::string formatDuration(std::chrono::nanoseconds length) {
  const auto* unit = std::find_if(units.begin(), units.end() - 1,
                                  [&](const Unit& each) { return length % each.length == 0ns; });
  return std::to_string(length / unit->length).append(unit->name);
}

}  // namespace samples
