#pragma once

#include <string>
#include <vector>

namespace top {

struct Line {
  enum class Style { plain, heading, alarm };

  std::string text;
  Style style = Style::plain;
};

/// Lays out two overviews: rates come from the difference. Tables are cut to share `height` lines.
std::vector<Line> layOut(const std::string& before, const std::string& now, std::size_t height);

}  // namespace top
