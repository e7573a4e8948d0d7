#include "view.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

namespace top {
namespace {

using Json = nlohmann::json;

struct Table {
  std::string heading;
  std::size_t hidden = 0;  // Rows that the process left out, or that the screen has no room for.
  std::vector<Line> rows{};
  double weight = 1;  // Where room is short, tables get rows in proportion to this.

  // The table for which this is greatest loses the next row. Zero if it has none to spare.
  [[nodiscard]] double surplus() const {
    return rows.size() > 1 ? static_cast<double>(rows.size()) / weight : 0;
  }
};

constexpr double stallSeconds = 0.1;

template <class... Values>
std::string format(const char* pattern, Values... values) {
  std::array<char, 256> text{};
  std::snprintf(text.data(), text.size(), pattern, values...);
  return text.data();
}

// Control characters are escaped as in JSON, and so cannot command the terminal.
std::string printable(const Json& name) {
  const std::string& raw = name.get_ref<const std::string&>();
  const bool hasUpperControl =
      raw.find('\xC2') != std::string::npos || raw.find('\x7F') != std::string::npos;
  const std::string text = name.dump(-1, ' ', hasUpperControl);
  return raw.empty() ? "(unnamed)" : text.substr(1, text.size() - 2);
}

double number(const Json& object, const char* name) { return object.at(name).get<double>(); }

bool isDeadlocked(const Json& row) { return row.value("deadlocked", false); }

std::string stateOf(const Json& kind) {
  const std::string state =
      printable(kind.at(kind.at("state") == "waiting" ? "waitsFor" : "state"));
  return isDeadlocked(kind) ? "deadlock: " + state : state;
}

Line::Style alarmIf(bool trouble) { return trouble ? Line::Style::alarm : Line::Style::plain; }

// The heading and the rows.
void append(const Table& table, std::vector<Line>& lines) {
  std::string heading = table.heading;
  if (table.hidden != 0)
    heading += format("  (%zu %s hidden)", table.hidden, table.hidden == 1 ? "row" : "rows");
  lines.push_back({heading, Line::Style::heading});
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
}

// The greatest position up to `position` at which a character of UTF-8 begins.
std::size_t startOfCharacter(std::string_view text, std::size_t position) {
  while (position > 0 && position < text.size() && (text[position] & 0xC0) == 0x80) --position;
  return position;
}

// A frame reads "    at FUNCTION (FILE:LINE)", or has a module and an offset in the brackets.
std::string shortenFrame(const std::string& frame, std::size_t width) {
  const std::size_t bracket = frame.rfind(" (");
  if (frame.size() <= width || bracket == std::string::npos) return frame;
  std::string function = frame.substr(0, bracket);
  std::string place = frame.substr(bracket);
  if (const std::size_t slash = place.rfind('/'); slash != std::string::npos)
    place = " (" + place.substr(slash + 1);
  if (function.size() + place.size() <= width) return function + place;
  place.insert(0, "...");
  if (place.size() > width) return place.substr(place.size() - width);
  function.resize(startOfCharacter(function, width - place.size()));
  return function + place;
}

// Breaks at a space where there is one, and indents the rest.
void appendWrapped(std::string text, std::size_t width, std::vector<Line>& lines) {
  constexpr std::size_t indent = 6;
  while (text.size() > width && width > 2 * indent) {
    std::size_t end = text.rfind(' ', width);
    if (end == std::string::npos || end <= indent) end = startOfCharacter(text, width);
    lines.push_back({text.substr(0, end)});
    text.replace(0, text.find_first_not_of(' ', end), indent, ' ');
  }
  lines.push_back({text});
}

class View {
 public:
  View(const std::string& before, const std::string& now)
      : before_(Json::parse(before)), now_(Json::parse(now)) {}

  [[nodiscard]] std::vector<Line> summary() const {
    const bool trouble = now_.at("deadlocks") != 0 || now_.at("stalls") != before_.at("stalls");
    return {
        {format("Process %.0f on %s: %.0f running, %.0f runnable, %.0f waiting, %.0f started/s",
                number(now_, "process"), printable(now_.at("io")).c_str(), number(now_, "running"),
                number(now_, "runnable"), number(now_, "waiting"), rate(before_, now_, "started"))},
        {format("Stacks %.1f MiB, stalls %.0f, deadlocks %.0f",
                number(now_, "stackBytes") / (1 << 20), number(now_, "stalls"),
                number(now_, "deadlocks")),
         alarmIf(trouble)}};
  }

  [[nodiscard]] Table carriers() const {
    Table table{"CARRIER  LOAD                        QUEUED  THREAD"};
    for (const Json& carrier : now_.at("carriers")) {
      const std::size_t index = table.rows.size();
      const double load =
          std::clamp(rate(before_.at("carriers").at(index), carrier, "cpu"), 0.0, 1.0);
      const std::string bar(static_cast<std::size_t>(std::lround(load * 18)), '|');
      Line line{format("%7zu  [%-18s] %4.0f%% %7.0f  ", index, bar.c_str(), 100 * load,
                       number(carrier, "queued"))};
      if (!carrier.at("running").is_null()) line.text += printable(carrier.at("running"));
      if (number(carrier, "heldFor") > stallSeconds) {
        line = {line.text + format(", holding it for %.1f s", number(carrier, "heldFor")),
                Line::Style::alarm};
      }
      table.rows.push_back(line);
    }
    return table;
  }

  [[nodiscard]] Table threads(Order order) const {
    Table table{" THREADS  STATE                         LONGEST  NAME",
                now_.at("threadsLeftOut").get<std::size_t>()};
    table.weight = 3;
    const auto keyOf = [order](const Json& kind) {
      if (order == Order::state) return Json(stateOf(kind));
      return order == Order::name ? kind.at("name") : Json(-number(kind, nameOf(order)));
    };
    // Deadlocked rows come first in every order, so that they are the last to be cut.
    std::multimap<std::pair<bool, Json>, Json> kinds;
    for (const Json& kind : now_.at("threads"))
      kinds.emplace(std::pair(!isDeadlocked(kind), keyOf(kind)), kind);
    for (const auto& [key, kind] : kinds) {
      table.rows.push_back({format("%8.0f  %-27.27s %7.1f s  ", number(kind, "count"),
                                   stateOf(kind).c_str(), number(kind, "longest")) +
                                printable(kind.at("name")),
                            alarmIf(isDeadlocked(kind)), kind.at("key").get<std::string>()});
    }
    return table;
  }

  [[nodiscard]] Table executors() const {
    return busiestFirst("executors", "name", "RUNNING   QUEUED  REJECTED   CPU  EXECUTOR",
                        [](const Json& each, double cpu) {
                          return format("%7.0f %8.0f %9.0f %4.0f%%  ", number(each, "running"),
                                        number(each, "queued"), number(each, "rejected"), cpu);
                        });
  }

  [[nodiscard]] Table jobs() const {
    Table table{"   RUNS FAILURES  STATE      RUNNING     NEXT RUN  JOB",
                now_.at("jobsLeftOut").get<std::size_t>()};
    for (const Json& job : now_.at("jobs")) {
      const bool trouble = job.at("state") == "hung" || job.at("state") == "starved";
      const std::string next =
          job.contains("nextRunIn") ? format("%.1f s", number(job, "nextRunIn")) : "";
      table.rows.push_back(
          {format("%7.0f %8.0f  %-7s %8.1f s %12s  ", number(job, "runs"), number(job, "failures"),
                  printable(job.at("state")).c_str(), number(job, "runningFor"), next.c_str()) +
               printable(job.at("name")) + " (" + printable(job.at("executor")) + ", " +
               printable(job.at("schedule")) + ')',
           alarmIf(trouble)});
    }
    return table;
  }

  [[nodiscard]] Table osThreads() const {
    return busiestFirst("osThreads", "id", "    TID  STATE   CPU  OS THREAD",
                        [](const Json& each, double cpu) {
                          return format("%7.0f  %-5s %4.0f%%  ", number(each, "id"),
                                        printable(each.at("state")).c_str(), cpu);
                        });
  }

 private:
  [[nodiscard]] double rate(const Json& before, const Json& now, const char* name) const {
    return std::max(number(now, name) - number(before, name), 0.0) /
           (number(now_, "time") - number(before_, "time"));
  }

  // Only a row that is in a deadlock comes before the busiest.
  Table busiestFirst(const char* list, const char* key, const char* heading,
                     std::string (*figures)(const Json&, double cpu)) const {
    std::map<Json, const Json*> earlier;
    for (const Json& each : before_.at(list)) earlier[each.at(key)] = &each;
    std::multimap<std::pair<bool, double>, Line, std::greater<>> rows;
    for (const Json& each : now_.at(list)) {
      const Json* then = earlier[each.at(key)];
      const double cpu = then ? 100 * rate(*then, each, "cpu") : 0;
      const bool deadlocked = isDeadlocked(each);
      const std::string name = printable(each.at("name")) + (deadlocked ? ", in a deadlock" : "");
      rows.emplace(std::pair(deadlocked, cpu),
                   Line{figures(each, cpu) + name, alarmIf(deadlocked)});
    }
    Table table{heading};
    for (const auto& [rank, row] : rows) table.rows.push_back(row);
    return table;
  }

  Json before_;
  Json now_;
};

}  // namespace

Order next(Order order) {
  return order == Order::state ? Order::count : static_cast<Order>(static_cast<int>(order) + 1);
}

const char* nameOf(Order order) {
  return std::array{"count", "longest", "name", "state"}.at(static_cast<std::size_t>(order));
}

std::vector<Line> layOut(const std::string& before, const std::string& now, std::size_t height,
                         const Choices& choices) {
  const View view(before, now);
  std::vector tables{view.carriers(), view.threads(choices.order), view.executors()};
  if (Table jobs = view.jobs(); !jobs.rows.empty()) tables.push_back(std::move(jobs));
  tables.push_back(view.osThreads());
  for (Table& table : tables) {
    std::erase_if(table.rows, [&](const Line& row) {
      return !strcasestr(row.text.c_str(), choices.filter.c_str());
    });
  }
  std::vector<Line> lines = view.summary();

  std::size_t total = lines.size();
  for (const Table& table : tables) total += table.rows.size() + 2;
  for (; total > height; --total) {
    Table& longest = *std::ranges::max_element(tables, {}, &Table::surplus);
    if (longest.surplus() == 0) break;
    longest.rows.pop_back();
    ++longest.hidden;
  }
  for (const Table& table : tables) {
    lines.emplace_back();
    append(table, lines);
  }
  return lines;
}

std::vector<Line> layOutDump(const std::string& dump, std::size_t width) {
  std::vector<Line> lines;
  std::istringstream text(dump);
  for (std::string line; std::getline(text, line);)
    appendWrapped(line.starts_with("    at ") ? shortenFrame(line, width) : line, width, lines);
  return lines;
}

void fitHeight(std::vector<Line>& lines, std::size_t height) {
  if (lines.size() > height && height != 0)
    lines[height - 1] = {format("(%zu more lines)", lines.size() - height + 1)};
  lines.resize(height);
}

}  // namespace top
