#pragma once

#include <dwarf.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "libdw.hpp"

namespace weft::detail {

/// Finds the compilation unit or the function that has an address. libdw's own search for a unit
/// needs a table that Clang leaves out, and that for a function reads the whole unit each time.
class DieIndex {
 public:
  static DieIndex ofUnits(const Libdw& libdw, Dwfl_Module* module) {
    DieIndex index(libdw);
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; (unit = libdw.dwfl_module_nextcu(module, unit, &bias));)
      index.add(*unit);
    index.sort();
    return index;
  }

  /// With lambdas' bodies, which lie inside other functions.
  static DieIndex ofFunctions(const Libdw& libdw, Dwarf_Die unit) {
    DieIndex index(libdw);
    index.add(unit);  // For `endOfDropped`, since the functions of a split unit may not be at hand.
    index.ranges_.clear();

    std::uint8_t type = 0;
    Dwarf_Die split{};  // What -gsplit-dwarf has put in a file of its own.
    libdw.dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
    if (type == DW_UT_skeleton && split.cu) unit = split;

    auto note = [](Dwarf_Die* function, void* own) -> int {
      static_cast<DieIndex*>(own)->add(*function);
      return DWARF_CB_OK;
    };
    libdw.dwarf_getfuncs(&unit, note, &index, 0);
    index.sort();
    return index;
  }

  [[nodiscard]] std::optional<Dwarf_Die> find(Dwarf_Addr address) const {
    const auto after = std::partition_point(
        ranges_.begin(), ranges_.end(), [&](const Range& range) { return range.start <= address; });
    if (after == ranges_.begin() || after[-1].end <= address) return std::nullopt;
    return after[-1].die;
  }

  /// The linker puts code that it has dropped at 0 or 1. This is as far as that seems to reach.
  [[nodiscard]] Dwarf_Addr endOfDropped() const noexcept { return endOfDropped_; }

 private:
  struct Range {
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    std::size_t number = 0;
    Dwarf_Die die;
  };

  explicit DieIndex(const Libdw& libdw) noexcept : libdw_(&libdw) {}

  void add(Dwarf_Die die) {
    Range range{.number = ranges_.size(), .die = die};
    Dwarf_Addr base = 0;
    for (std::ptrdiff_t at = 0;
         (at = libdw_->dwarf_ranges(&die, at, &base, &range.start, &range.end)) > 0;) {
      if (range.start <= 1) {
        endOfDropped_ = std::max(endOfDropped_, range.end);
      } else if (range.start < range.end) {
        ranges_.push_back(range);
      }
    }
  }

  // Each unit that has a copy of an inline function may claim the one that the linker kept. That
  // is the first unit's, which `find` must meet first.
  void sort() {
    std::sort(ranges_.begin(), ranges_.end(), [](const Range& a, const Range& b) {
      return std::tie(a.start, b.number) < std::tie(b.start, a.number);
    });
  }

  const Libdw* libdw_;
  std::vector<Range> ranges_;
  Dwarf_Addr endOfDropped_ = 0;
};

}  // namespace weft::detail
