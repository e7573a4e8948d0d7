// Reads a cron expression.

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>
#include <weft/cron.hpp>

namespace weft {
namespace {

constexpr std::array<std::string_view, 12> monthNames{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> weekdayNames{"sunday",   "monday", "tuesday", "wednesday",
                                                       "thursday", "friday", "saturday"};
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> cronShorthands{{
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
    {"@monthly", "0 0 1 * *"},
    {"@weekly", "0 0 * * 0"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@hourly", "0 * * * *"},
}};

// What is wrong with an expression. The constructor of `Cron` adds the expression to the message.
struct CronFault : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

std::string inQuotes(std::string_view text) { return '"' + std::string(text) + '"'; }

// The locale must not decide: in Turkish, the lower case of I is not i.
std::string inLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> splitAt(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

// Leaves one space between fields, and none beside a comma. Text from a web page or from Windows
// may have no-break spaces or a byte order mark.
std::string withSingleSpaces(std::string_view text) {
  constexpr std::array<std::string_view, 6> blanks{" ",  "\t",       "\r",
                                                   "\n", "\xC2\xA0", "\xEF\xBB\xBF"};
  std::string tidy;
  for (bool afterBlank = false; !text.empty();) {
    const auto* blank =
        std::ranges::find_if(blanks, [&](auto each) { return text.starts_with(each); });
    if (blank == blanks.end()) {
      if (afterBlank && !tidy.empty() && tidy.back() != ',' && text[0] != ',') tidy += ' ';
      tidy += text[0];
    }
    afterBlank = blank != blanks.end();
    text.remove_prefix(afterBlank ? blank->size() : 1);
  }
  return tidy;
}

std::optional<unsigned> asWholeNumber(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

bool isWildcard(std::string_view field) { return field.starts_with('*') || field == "?"; }

struct CronField {
  std::string_view name;
  unsigned min;
  unsigned max;
  unsigned cycle;  // The number of distinct values. Sunday is both 0 and 7.
  std::span<const std::string_view> valueNames{};

  [[noreturn]] void reject(const std::string& why) const {
    throw CronFault("in the " + std::string(name) + " field, " + why);
  }

  [[nodiscard]] unsigned valueOf(std::string_view text) const {
    if (text.empty()) reject("a value is missing");
    const std::optional<unsigned> number = asWholeNumber(text);
    if (number && *number >= min && *number <= max) return *number;
    for (unsigned i = 0; i < valueNames.size(); ++i) {
      if (text.size() >= 3 && valueNames[i].starts_with(inLowerCase(text))) return min + i;
    }
    reject(
        inQuotes(text) + " is not a number from " + std::to_string(min) + " to " +
        std::to_string(max) +
        (valueNames.empty() ? "" : " or a name such as " + inQuotes(valueNames[1].substr(0, 3))));
  }

  [[nodiscard]] unsigned stepOf(std::string_view text) const {
    const std::optional<unsigned> step = asWholeNumber(text);
    if (!step || *step == 0 || *step > cycle)
      reject("the step " + inQuotes(text) + " is not a number from 1 to " + std::to_string(cycle));
    return *step;
  }

  // An item is `*`, `a` or `a-b`, with or without `/step`. A range may wrap round, as in fri-mon.
  [[nodiscard]] std::bitset<64> valuesOfItem(std::string_view item) const {
    const std::size_t slash = item.find('/');
    const bool stepped = slash != std::string_view::npos;
    const std::string_view range = item.substr(0, slash);
    unsigned first = min;
    unsigned last = min + cycle - 1;
    if (range != "*" && range != "?") {
      const std::size_t dash = range.find('-');
      first = valueOf(range.substr(0, dash));
      last = stepped ? max : first;
      if (dash != std::string_view::npos) last = valueOf(range.substr(dash + 1));
    }
    if (last < first) last += cycle;
    const unsigned step = stepped ? stepOf(item.substr(slash + 1)) : 1;
    std::bitset<64> values;
    for (unsigned value = first; value <= last; value += step)
      values.set(min + (value - min) % cycle);
    return values;
  }

  [[nodiscard]] std::bitset<64> valuesOf(std::string_view list) const {
    std::bitset<64> values;
    for (const std::string_view item : splitAt(',', list)) values |= valuesOfItem(item);
    return values;
  }
};

constexpr CronField minuteField{"minute", 0, 59, 60};
constexpr CronField hourField{"hour", 0, 23, 24};
constexpr CronField dayField{"day of month", 1, 31, 31};
constexpr CronField monthField{"month", 1, 12, 12, monthNames};
constexpr CronField weekdayField{"day of week", 0, 7, 7, weekdayNames};

std::vector<std::string_view> cronFieldsOf(std::string_view expression) {
  expression = expression.substr(0, expression.find(" #"));
  if (expression.starts_with("TZ=") || expression.starts_with("CRON_TZ="))
    throw CronFault("it cannot name a time zone; a Cron follows the process's, or UTC");
  if (expression.starts_with('@')) {
    std::string known;
    for (const auto& [name, meaning] : cronShorthands) {
      if (name == inLowerCase(expression)) return splitAt(' ', meaning);
      known += (known.empty() ? "" : ", ") + std::string(name);
    }
    throw CronFault("it is none of " + known);
  }
  std::vector<std::string_view> fields = splitAt(' ', expression);
  if (fields.size() == 5) return fields;
  throw CronFault("it needs 5 fields (minute, hour, day of month, month, day of week) and has " +
                  std::to_string(expression.empty() ? 0 : fields.size()) +
                  (fields.size() > 5 ? "; there is none for seconds, years or a command" : ""));
}

bool anyDateExists(const std::bitset<64>& days, const std::bitset<64>& months) {
  unsigned firstDay = 1;
  while (!days[firstDay]) ++firstDay;
  for (unsigned month = 1; month <= 12; ++month) {
    if (months[month] && (std::chrono::month(month) / std::chrono::day(firstDay)).ok()) return true;
  }
  return false;
}

}  // namespace

Cron::Cron(std::string_view expression, Zone zone)
    : expression_(withSingleSpaces(expression)), zone_(zone) {
  try {
    const std::vector<std::string_view> fields = cronFieldsOf(expression_);
    minutes_ = minuteField.valuesOf(fields[0]);
    hours_ = hourField.valuesOf(fields[1]);
    days_ = dayField.valuesOf(fields[2]);
    months_ = monthField.valuesOf(fields[3]);
    weekdays_ = weekdayField.valuesOf(fields[4]);
    fixedTimes_ =
        !isWildcard(fields[0]) && !isWildcard(fields[1]) && hours_.count() != hourField.cycle;
    eitherDayField_ = !isWildcard(fields[2]) && !isWildcard(fields[4]);
    if (!eitherDayField_ && !anyDateExists(days_, months_))
      dayField.reject(inQuotes(fields[2]) + " never comes in the month " + inQuotes(fields[3]));
  } catch (const CronFault& fault) {
    throw std::invalid_argument("weft: bad cron expression " + inQuotes(expression_) + ": " +
                                fault.what());
  }
}

}  // namespace weft
