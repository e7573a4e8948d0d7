// weft-top: a view of a running process that has a weft::Inspector.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <clocale>
#include <iostream>
#include <weft/weft.hpp>

#include "client.hpp"
#include "view.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

#include "session.hpp"

namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

class Screen {
 public:
  Screen() {
    std::setlocale(LC_CTYPE, "");
    initscr();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    set_escdelay(25);
    if (has_colors() && start_color() == OK && use_default_colors() == OK)
      init_pair(1, COLOR_RED, -1);
  }
  ~Screen() { endwin(); }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static void show(const std::vector<top::Line>& lines) {
    using Style = top::Line::Style;
    erase();
    for (int row = 0; row < LINES && std::cmp_less(row, lines.size()); ++row) {
      const auto& [text, style, kind] = lines[static_cast<std::size_t>(row)];
      attrset(static_cast<int>(style == Style::heading    ? A_REVERSE
                               : style == Style::alarm    ? A_BOLD | COLOR_PAIR(1)
                               : style == Style::selected ? A_BOLD
                                                          : A_NORMAL));
      const std::string padding(style == Style::heading ? static_cast<std::size_t>(COLS) : 0, ' ');
      mvaddnstr(row, 0, (text + padding).c_str(), COLS);
    }
    refresh();
  }
};

void watch(const std::string& target, nanoseconds interval) {
  using Clock = std::chrono::steady_clock;
  top::Session session(target);
  const Screen screen;
  for (auto pause = std::min<nanoseconds>(interval, 200ms);; pause = interval) {
    for (const auto due = Clock::now() + pause; Clock::now() < due;) {
      Screen::show(session.lines(static_cast<std::size_t>(LINES), static_cast<std::size_t>(COLS)));
      timeout(std::max(static_cast<int>((due - Clock::now()) / 1ms), 0) + 1);
      if (const int key = getch(); key != ERR && !session.press(key)) return;
    }
    session.refresh();
  }
}

void printOnce(const std::string& target, nanoseconds interval) {
  const std::string before = top::ask(target, "overview");
  weft::this_thread::sleepFor(interval);
  for (const top::Line& line : top::layOut(before, top::ask(target, "overview"), SIZE_MAX, {}))
    std::cout << line.text << '\n';
}

// `min` and `max` are written as the user would write them.
CLI::Option* addDuration(CLI::App& app, const std::string& names, nanoseconds& length,
                         const std::string& meaning, const char* min, const char* max) {
  auto set = [name = names.substr(names.find("--")), &length, min, max](const std::string& text) {
    try {
      length = weft::parseDuration(text).nanoseconds();
    } catch (const std::invalid_argument& flaw) {
      throw CLI::ValidationError(name, flaw.what());
    }
    if (length < weft::parseDuration(min).nanoseconds() ||
        length > weft::parseDuration(max).nanoseconds())
      throw CLI::ValidationError(name, std::string("give a duration from ") + min + " to " + max);
  };
  return app.add_option_function<std::string>(names, set, meaning)->type_name("DURATION");
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app(
      "Shows the carriers, virtual threads and executors of a process that has a weft::Inspector. "
      "The last line of the view names its keys.");
  std::string target;
  nanoseconds interval = 1s;
  nanoseconds traceLength{};
  app.add_option("process", target, "Its id, or the path of its socket")->required();
  addDuration(app, "-i,--interval", interval, "Between refreshes, such as 500ms or 2s", "50ms",
              "1h")
      ->default_str("1s");
  bool allFrames = false;
  app.add_flag("--all-frames", allFrames, "Keeps the frames of Weft and std::invoke in a dump");
  auto& instead = *app.add_option_group("Print and leave")->require_option(0, 1);
  auto flag = [&](const char* name, const char* meaning) {
    return instead.add_flag(name)->description(meaning);
  };
  const auto* once = flag("--once", "The view, as is done when the output is no terminal");
  const std::array documents{flag("--dump", "A thread dump"), flag("--json", "The same as JSON"),
                             flag("--metrics", "The metrics")};
  const auto* trace = addDuration(instead, "--trace", traceLength,
                                  "A trace of that length, for Perfetto", "1ms", "1m");
  CLI11_PARSE(app, argc, argv);

  weft::configure({.carriers = 1});
  const auto* document = std::find_if(documents.begin(), documents.end(),
                                      [](const auto* each) { return each->count() != 0; });
  if (document != documents.end()) {
    std::cout << top::ask(target, (allFrames ? "all " : "") + (*document)->get_single_name());
  } else if (*trace) {
    std::cout << top::takeTrace(target, traceLength);
  } else if (*once || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO)) {
    printOnce(target, interval);
  } else {
    watch(target, interval);
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
} catch (const std::exception& error) {
  std::cerr << "weft-top: " << error.what() << '\n';
  return 1;
}
