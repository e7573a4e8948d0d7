#pragma once

// An executor's tasks may use statics that were made after it, and so are destroyed before it. So
// an executor in static storage gets its grace as exit begins, and not only in its destructor.

#include <memory>

namespace weft::detail {

class ExecutorCore;

/// Remembers the executor if its handle lies in a variable of the program or of a library.
void noteIfStatic(const void* handle, const std::shared_ptr<ExecutorCore>& core) noexcept;

/// For the exiting thread, before any static is destroyed.
void drainStaticExecutors() noexcept;

}  // namespace weft::detail
