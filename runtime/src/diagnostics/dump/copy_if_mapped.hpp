#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sched/src/base/kernel.hpp"
#include "sched/src/base/valgrind.hpp"

namespace weft::detail {

/// Copies memory that another thread may free or unmap at any moment. The kernel does the copying,
/// and stops at the first page that cannot be read. Returns the number of bytes copied.
inline std::size_t copyIfMapped(std::uintptr_t address, std::span<std::byte> destination) noexcept {
  const iovec into{destination.data(), destination.size()};
  const iovec from{std::bit_cast<void*>(address), destination.size()};
  const valgrind::ReportsOff mayBeFreed;
  const long copied = systemCall(SYS_process_vm_readv, getpid(), &into, 1, &from, 1, 0);
  return static_cast<std::size_t>(std::max(copied, 0L));
}

}  // namespace weft::detail
