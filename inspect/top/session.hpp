#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view.hpp"

namespace top {

/// What the interactive view shows, and how keys change that.
class Session {
 public:
  explicit Session(std::string target);

  /// Asks the process for new figures.
  void refresh();
  /// Takes a key as curses gives it. Returns false if it means to leave.
  bool press(int key);
  /// Exactly `height` lines, of which the last names the keys.
  [[nodiscard]] std::vector<Line> lines(std::size_t height, std::size_t width);

 private:
  enum class Mode { tables, typingFilter, stacks };

  void pressInTables(int key);
  void pressInFilter(int key);
  void pressInStacks(int key);
  void loadStacks();
  [[nodiscard]] std::string keys() const;

  std::string target_;
  std::string before_;
  std::string now_;
  Choices choices_;
  Mode mode_ = Mode::tables;
  std::vector<std::string> kinds_;  // Of the rows that were last shown.
  std::string selected_;
  std::string stacks_;
  std::size_t scrolled_ = 0;
  bool allFrames_ = false;
};

}  // namespace top
