#pragma once

#include <cstddef>

namespace query {

/// Before any other use of SQLite. Caps what all connections together may allocate, and makes
/// `Allowance` work. Throws `std::logic_error` if it comes too late.
void limitSqliteMemory(std::size_t bytes);

/// While it lives, SQLite can allocate only so much on this thread, whatever it frees.
class Allowance {
 public:
  explicit Allowance(std::size_t bytes);
  ~Allowance();
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  [[nodiscard]] bool usedUp() const { return left_ < 0; }
  /// False if it is used up.
  bool spend(int bytes) { return (left_ -= bytes) >= 0; }

 private:
  std::ptrdiff_t left_;
};

}  // namespace query
