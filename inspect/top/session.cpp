#include "session.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "client.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace top {
namespace {

constexpr int escape = 27;

bool isEnter(int key) { return key == '\n' || key == '\r' || key == KEY_ENTER; }

// One up or down, if the key says so, and no further than `last`.
std::size_t moved(std::size_t position, int key, std::size_t last) {
  if ((key == KEY_UP || key == 'k') && position > 0) --position;
  if (key == KEY_DOWN || key == 'j') ++position;
  return std::min(position, last);
}

}  // namespace

Session::Session(std::string target)
    : target_(std::move(target)),
      before_(ask(target_, "overview")),
      now_(ask(target_, "overview")) {}

void Session::refresh() { before_ = std::exchange(now_, ask(target_, "overview")); }

bool Session::press(int key) {
  if (mode_ == Mode::typingFilter) {
    pressInFilter(key);
  } else if (key == 'q' || key == 'Q') {
    return false;
  } else if (mode_ == Mode::stacks) {
    pressInStacks(key);
  } else {
    pressInTables(key);
  }
  return true;
}

void Session::pressInTables(int key) {
  if (key == 's') choices_.order = next(choices_.order);
  if (key == '/') mode_ = Mode::typingFilter;
  if (key == '/' || key == escape) choices_.filter.clear();
  const auto row = std::ranges::find(kinds_, selected_);
  if (row == kinds_.end()) return;
  selected_ = kinds_[moved(static_cast<std::size_t>(row - kinds_.begin()), key, kinds_.size() - 1)];
  if (isEnter(key)) loadStacks();
}

void Session::pressInFilter(int key) {
  std::string& filter = choices_.filter;
  if (key == escape) filter.clear();
  if (key == escape || isEnter(key)) {
    mode_ = Mode::tables;
  } else if (key == KEY_BACKSPACE || key == '\b' || key == '\x7F') {
    const auto beginsCharacter = [](char byte) { return (byte & 0xC0) != 0x80; };
    const auto last = std::find_if(filter.rbegin(), filter.rend(), beginsCharacter);
    filter.erase(last == filter.rend() ? filter.begin() : last.base() - 1, filter.end());
  } else if (key >= ' ' && key <= UCHAR_MAX) {
    filter += static_cast<char>(key);
  }
}

void Session::pressInStacks(int key) {
  if (key == escape || isEnter(key)) mode_ = Mode::tables;
  if (key == 'a') allFrames_ = !allFrames_;
  if (key == 'a' || key == 'r') loadStacks();
  scrolled_ = moved(scrolled_, key, SIZE_MAX);  // `lines` knows where the text ends.
}

void Session::loadStacks() {
  stacks_ = ask(target_, (allFrames_ ? "all stacks " : "stacks ") + selected_);
  scrolled_ = 0;
  mode_ = Mode::stacks;
}

std::string Session::keys() const {
  if (mode_ == Mode::typingFilter)
    return "Filter: " + choices_.filter + "_   Enter keep  Esc clear";
  if (mode_ == Mode::stacks)
    return std::string("q quit  Esc back  Up/Down scroll  r refresh  a ") +
           (allFrames_ ? "hide" : "show") + " Weft's frames";
  return std::string("q quit  Up/Down select  Enter stack  s sort: ") + nameOf(choices_.order) +
         "  / filter" + (choices_.filter.empty() ? "" : ": " + choices_.filter);
}

std::vector<Line> Session::lines(std::size_t height, std::size_t width) {
  const std::size_t room = std::max<std::size_t>(height, 1) - 1;
  std::vector<Line> shown;
  if (mode_ == Mode::stacks) {
    shown = layOutDump(stacks_, width);
    scrolled_ = std::min(scrolled_, std::max(shown.size(), room) - room);
    shown.erase(shown.begin(), shown.begin() + static_cast<std::ptrdiff_t>(scrolled_));
    fitHeight(shown, room);
  } else {
    shown = layOut(before_, now_, room, choices_);
    fitHeight(shown, room);
    kinds_.clear();
    for (const Line& line : shown) {
      if (!line.kind.empty()) kinds_.push_back(line.kind);
    }
    if (!kinds_.empty() && std::ranges::count(kinds_, selected_) == 0) selected_ = kinds_.front();
    for (Line& line : shown) {
      if (line.kind.empty() || line.kind != selected_) continue;
      line.text.front() = '>';
      if (line.style == Line::Style::plain) line.style = Line::Style::selected;
    }
  }

  shown.push_back({keys(), Line::Style::heading});
  return shown;
}

}  // namespace top
