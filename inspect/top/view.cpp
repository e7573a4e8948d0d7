#include "view.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

namespace top {
namespace {

using Json = nlohmann::json;
using Table = std::vector<Line>;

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

Json stateOf(const Json& kind) {
  return kind.at("state") == "waiting" ? kind.at("waitsFor") : kind.at("state");
}

void keepMatching(Table& table, const std::string& filter) {
  std::erase_if(table, [&](const Line& line) {
    return line.style != Line::Style::heading && !strcasestr(line.text.c_str(), filter.c_str());
  });
}

class View {
 public:
  View(const std::string& before, const std::string& now)
      : before_(Json::parse(before)), now_(Json::parse(now)) {}

  [[nodiscard]] Table summary() const {
    const bool trouble = now_.at("deadlocks") != 0 || now_.at("stalls") != before_.at("stalls");
    return {
        {format("Process %.0f on %s: %.0f running, %.0f runnable, %.0f waiting, %.0f started/s",
                number(now_, "process"), printable(now_.at("io")).c_str(), number(now_, "running"),
                number(now_, "runnable"), number(now_, "waiting"), rate(before_, now_, "started"))},
        {format("Stacks %.1f MiB, stalls %.0f, deadlocks %.0f",
                number(now_, "stackBytes") / (1 << 20), number(now_, "stalls"),
                number(now_, "deadlocks")),
         trouble ? Line::Style::alarm : Line::Style::plain}};
  }

  [[nodiscard]] Table carriers() const {
    Table table{{"CARRIER  LOAD                        QUEUED  THREAD", Line::Style::heading}};
    for (const Json& carrier : now_.at("carriers")) {
      const std::size_t index = table.size() - 1;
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
      table.push_back(line);
    }
    return table;
  }

  [[nodiscard]] Table threads(Order order) const {
    Table table{{" THREADS  STATE                         LONGEST  NAME", Line::Style::heading}};
    const auto keyOf = [order](const Json& kind) {
      if (order == Order::state) return stateOf(kind);
      return order == Order::name ? kind.at("name") : Json(-number(kind, nameOf(order)));
    };
    std::multimap<Json, Json> kinds;
    for (const Json& kind : now_.at("threads")) kinds.emplace(keyOf(kind), kind);
    for (const auto& [key, kind] : kinds) {
      const Json state = stateOf(kind);
      table.push_back(
          {format("%8.0f  %-27.27s %7.1f s  ", number(kind, "count"), printable(state).c_str(),
                  number(kind, "longest")) +
               printable(kind.at("name")),
           Line::Style::plain,
           Json::array({kind.at("name"), kind.at("state"), kind.at("waitsFor")}).dump()});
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
    Table table{{"   RUNS FAILURES  STATE      RUNNING     NEXT RUN  JOB", Line::Style::heading}};
    for (const Json& job : now_.at("jobs")) {
      const bool trouble = job.at("state") == "hung" || job.at("state") == "starved";
      const std::string next =
          job.contains("nextRunIn") ? format("%.1f s", number(job, "nextRunIn")) : "";
      table.push_back(
          {format("%7.0f %8.0f  %-7s %8.1f s %12s  ", number(job, "runs"), number(job, "failures"),
                  printable(job.at("state")).c_str(), number(job, "runningFor"), next.c_str()) +
               printable(job.at("name")) + " (" + printable(job.at("executor")) + ", " +
               printable(job.at("schedule")) + ')',
           trouble ? Line::Style::alarm : Line::Style::plain});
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

  Table busiestFirst(const char* list, const char* key, const char* heading,
                     std::string (*figures)(const Json&, double cpu)) const {
    std::map<Json, const Json*> earlier;
    for (const Json& each : before_.at(list)) earlier[each.at(key)] = &each;
    std::multimap<double, std::string, std::greater<>> rows;
    for (const Json& each : now_.at(list)) {
      const Json* then = earlier[each.at(key)];
      const double cpu = then ? 100 * rate(*then, each, "cpu") : 0;
      rows.emplace(cpu, figures(each, cpu) + printable(each.at("name")));
    }
    Table table{{heading, Line::Style::heading}};
    for (const auto& [cpu, text] : rows) table.push_back({text});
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
  if (Table jobs = view.jobs(); jobs.size() > 1) tables.push_back(std::move(jobs));
  tables.push_back(view.osThreads());
  for (Table& table : tables) keepMatching(table, choices.filter);
  std::vector<Line> lines = view.summary();

  std::size_t total = lines.size();
  for (const Table& table : tables) total += table.size() + 1;
  for (; total > height; --total) {
    Table& longest =
        *std::max_element(tables.begin(), tables.end(),
                          [](const Table& a, const Table& b) { return a.size() < b.size(); });
    if (longest.size() <= 2) break;
    longest.pop_back();
  }
  for (const Table& table : tables) {
    lines.emplace_back();
    lines.insert(lines.end(), table.begin(), table.end());
  }
  return lines;
}

}  // namespace top
