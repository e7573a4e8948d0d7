#include "path_pattern.hpp"

#include <algorithm>
#include <stdexcept>

#include "percent_encoding.hpp"
#include "syntax.hpp"

namespace weft::detail {
namespace {

template <class Visit>
void forEachSegment(std::string_view path, Visit visit) {
  while (path.starts_with('/')) {
    const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(1 + segment.size());
    visit(segment);
  }
}

[[noreturn]] void refusePattern(const std::string& pattern, const char* rule) {
  throw std::invalid_argument("weft: bad pattern \"" + pattern + "\": " + rule);
}

}  // namespace

std::vector<std::string> decodedSegments(std::string_view path) {
  std::vector<std::string> segments;
  segments.reserve(static_cast<std::size_t>(std::ranges::count(path, '/')));
  forEachSegment(path, [&](std::string_view segment) {
    segments.push_back(percentDecoded(segment, UrlPart::path));
  });
  return segments;
}

PathPattern::PathPattern(std::string_view text) : text_(text) {
  if (!text.starts_with('/')) refusePattern(text_, "it must start with /");
  if (text.find('?') != text.npos) refusePattern(text_, "it is a path, and has no query");
  forEachSegment(text, [this](std::string_view segment) { addPart(segment); });
}

void PathPattern::addPart(std::string_view segment) {
  if (!parts_.empty() && parts_.back().kind == Kind::rest) {
    refusePattern(text_, "{name...} must come last");
  }
  if (segment.find_first_of("{}") == segment.npos) {
    parts_.push_back({Kind::literal, std::string(segment)});
    return;
  }
  const Kind kind = segment.ends_with("...}") ? Kind::rest : Kind::oneSegment;
  const std::string_view name = segment.substr(1, segment.size() - (kind == Kind::rest ? 5 : 2));
  if (!segment.starts_with('{') || !segment.ends_with('}') || !isToken(name)) {
    refusePattern(text_, "a parameter is a whole segment, written {name} or {name...}");
  }
  for (const Part& part : parts_) {
    if (part.kind != Kind::literal && part.text == name) {
      refusePattern(text_, "two parameters have one name");
    }
  }
  parts_.push_back({kind, std::string(name)});
}

bool PathPattern::matches(const std::vector<std::string>& segments) const noexcept {
  if (segments.size() < parts_.size()) return false;
  if (segments.size() > parts_.size() && parts_.back().kind != Kind::rest) return false;
  return std::equal(parts_.begin(), parts_.end(), segments.begin(),
                    [](const Part& part, const std::string& segment) {
                      if (part.kind == Kind::literal) return segment == part.text;
                      return part.kind == Kind::rest || !segment.empty();
                    });
}

std::vector<std::pair<std::string, std::string>> PathPattern::parametersOf(
    const std::vector<std::string>& segments) const {
  std::vector<std::pair<std::string, std::string>> parameters;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    if (i >= parts_.size()) {
      parameters.back().second.append("/").append(segments[i]);
    } else if (parts_[i].kind != Kind::literal) {
      parameters.emplace_back(parts_[i].text, segments[i]);
    }
  }
  return parameters;
}

std::strong_ordering PathPattern::compareSpecificity(const PathPattern& other) const noexcept {
  return std::lexicographical_compare_three_way(
      parts_.begin(), parts_.end(), other.parts_.begin(), other.parts_.end(),
      [](const Part& mine, const Part& theirs) { return mine.kind <=> theirs.kind; });
}

bool PathPattern::matchesSameAs(const PathPattern& other) const noexcept {
  return std::ranges::equal(parts_, other.parts_, [](const Part& mine, const Part& theirs) {
    return mine.kind == theirs.kind && (mine.kind != Kind::literal || mine.text == theirs.text);
  });
}

}  // namespace weft::detail
