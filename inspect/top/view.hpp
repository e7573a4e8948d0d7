#pragma once

#include <string>
#include <vector>

namespace top {

struct Line {
  enum class Style { plain, heading, alarm, selected };

  std::string text;
  Style style = Style::plain;
  std::string kind{};  ///< For a row of threads, what to ask for to get their stacks.
};

/// How the rows of threads are sorted.
enum class Order { count, longest, name, state };

Order next(Order order);
const char* nameOf(Order order);

struct Choices {
  Order order = Order::count;
  std::string filter;  ///< Only rows that contain this, in any letter case, are shown.
};

/// Lays out two overviews: rates come from the difference. Tables are cut to share `height` lines,
/// but each keeps one row. The heading of a table that is cut says how many rows are hidden.
std::vector<Line> layOut(const std::string& before, const std::string& now, std::size_t height,
                         const Choices& choices);

/// Lays out a dump in `width` columns. A frame that is too long keeps its file and line, and loses
/// the file's folder and then the end of the function's name. Other lines are wrapped.
std::vector<Line> layOutDump(const std::string& dump, std::size_t width);

/// Cuts or pads to `height`. If lines are cut, the last one says how many.
void fitHeight(std::vector<Line>& lines, std::size_t height);

}  // namespace top
