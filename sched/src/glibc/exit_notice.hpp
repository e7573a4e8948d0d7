#pragma once

// How Weft learns that a thread has called `exit`, before any static is destroyed.
//
// `exit` first runs the calling thread's `thread_local` destructors, so one of those is the notice.
// Registering it takes the loader's lock, which an initialiser may hold while it waits for that
// very thread. So it is registered once, and other threads get a copy of that entry.

#include "thread_pointer.hpp"

namespace weft::detail::glibc {

using ExitNotice = void (*)(void*);

/// Registers `notice` among the calling thread's destructors, taking the loader's lock. The first
/// call also learns how to copy it, and must come before the others in this file.
void registerExitNotice(ExitNotice notice) noexcept;

/// Where a thread has its list of destructors. Throws `std::runtime_error` if that was not found.
Offset destructorListOffset();

/// Gives the notice to a thread that has no destructors yet. Returns false if there is no memory.
bool plantExitNotice(ThreadPointer thread) noexcept;
/// Frees the notice of a thread that is not running and has no other destructors.
void removeExitNotice(ThreadPointer thread) noexcept;

/// Whether the calling thread has destructors besides a planted notice.
[[nodiscard]] bool hasThreadLocalDestructors() noexcept;
/// Runs the calling thread's, and those that they register. The notice is among them, and finds
/// `ThreadHead::watchedForExit` cleared.
void runThreadLocalDestructors() noexcept;

}  // namespace weft::detail::glibc
