#include "frame_filter.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace weft::detail {
namespace {

// A template's name comes after its return type.
std::string_view withoutReturnType(std::string_view function) {
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < function.size() && (depth != 0 || function[i] != '('); ++i) {
    if (function[i] == '<') ++depth;
    if (function[i] == '>') --depth;
    if (function[i] == ' ' && depth == 0) start = i + 1;
  }
  return function.substr(start);
}

bool startsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes,
                             [text](std::string_view each) { return text.starts_with(each); });
}

bool isInternal(const StackFrame& frame) {
  return startsWithAny(withoutReturnType(frame.function),
                       {"weft::detail::", "weft::hooks::", "weft::(anonymous"}) ||
         frame.file.find("include/weft/detail/") != std::string::npos;
}

bool isInWeftsLibrary(const StackFrame& frame) {
  return std::string_view(frame.module).substr(frame.module.rfind('/') + 1).starts_with("libweft");
}

bool isWefts(const StackFrame& frame) {
  // Without debugging information, the name of this one is all that tells of the program's
  // function.
  if (frame.file.empty() && frame.function.starts_with("weft::detail::Call<")) return false;
  return isInternal(frame) || frame.file.find("include/weft/") != std::string::npos;
}

bool isInvocationGlue(const StackFrame& frame) {
  return startsWithAny(
             withoutReturnType(frame.function),
             {"std::__invoke", "std::invoke<", "std::function<", "std::_Function_handler<"}) ||
         frame.file.ends_with("/bits/invoke.h") || frame.file.ends_with("/bits/std_function.h") ||
         (frame.file.ends_with("/functional") && frame.function.starts_with("invoke<"));
}

}  // namespace

void FrameFilter::add(std::span<const StackFrame> inlinedAndOuter) {
  // Only Weft's templates have the program's code inlined into them.
  const StackFrame& outer = inlinedAndOuter.back();
  const bool allWefts = isInWeftsLibrary(outer) ||
                        (isInternal(outer) && outer.function.find('<') == std::string::npos);
  for (const StackFrame& frame : inlinedAndOuter) {
    if (isInvocationGlue(frame)) continue;
    if (allWefts || isWefts(frame)) {
      if (!isInternal(frame) && (!allWefts || &frame == &outer)) entry_ = &frame;
      continue;
    }
    if (const StackFrame* entry = std::exchange(entry_, nullptr)) shown_.push_back(*entry);
    shown_.push_back(frame);
  }
}

}  // namespace weft::detail
