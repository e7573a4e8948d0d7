#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <weft/thread_dump.hpp>

#include "symbols.hpp"

namespace weft::detail {

/// The program and libraries that are loaded now, with their symbols.
class LoadedCode {
 public:
  /// Throws `std::runtime_error` with the reason why there can be no stacks.
  LoadedCode();

  [[nodiscard]] const Libdw& libdw() const noexcept { return libdw_; }
  [[nodiscard]] Dwfl* session() const noexcept { return session_.get(); }

  /// Returns an address in each call of a stack, given its program counter and return addresses. It
  /// leaves out the scheduler's own frames at either end.
  std::vector<std::uintptr_t> placesToShow(std::span<const std::uintptr_t> calls);
  std::vector<StackFrame> describe(std::span<const std::uintptr_t> places, Frames wanted);

 private:
  const std::vector<StackFrame>& framesAt(std::uintptr_t address);
  void reportModules();

  const Libdw& libdw_;
  std::unique_ptr<Dwfl, decltype(&::dwfl_end)> session_;
  Symbols symbols_{libdw_};
  std::unordered_map<std::uintptr_t, std::vector<StackFrame>> known_;
};

}  // namespace weft::detail
