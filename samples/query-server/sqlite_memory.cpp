#include "sqlite_memory.hpp"

#include <sqlite3.h>

#include <stdexcept>
#include <weft/local.hpp>

namespace query {
namespace {

// Not a thread_local: a query may park for the disk, and another run on its carrier meanwhile.
const weft::Local<Allowance*> current;
sqlite3_mem_methods usual{};

bool maySpend(int bytes) { return !*current || (*current)->spend(bytes); }

}  // namespace

void limitSqliteMemory(std::size_t bytes) {
  if (sqlite3_config(SQLITE_CONFIG_GETMALLOC, &usual) != SQLITE_OK)
    throw std::logic_error("SQLite's memory cannot be limited, since the process already uses it");
  sqlite3_mem_methods counted = usual;
  counted.xMalloc = [](int size) { return maySpend(size) ? usual.xMalloc(size) : nullptr; };
  counted.xRealloc = [](void* block, int size) {
    return maySpend(size) ? usual.xRealloc(block, size) : nullptr;
  };
  sqlite3_config(SQLITE_CONFIG_MALLOC, &counted);
  sqlite3_hard_heap_limit64(static_cast<sqlite3_int64>(bytes));
}

Allowance::Allowance(std::size_t bytes) : left_(static_cast<std::ptrdiff_t>(bytes)) {
  *current = this;
}

Allowance::~Allowance() { *current = nullptr; }

}  // namespace query
