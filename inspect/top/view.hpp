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

/// Lays out two overviews: rates come from the difference. Tables are cut to share `height` lines.
std::vector<Line> layOut(const std::string& before, const std::string& now, std::size_t height,
                         const Choices& choices);

}  // namespace top
