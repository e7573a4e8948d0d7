#pragma once

// The calls in which glibc deals with all threads at once, and takes contexts for OS threads.

namespace weft::detail::glibc {

/// `setuid` and its kin signal each OS thread until its handler has ticked it off, and the handler
/// ticks off whichever descriptor is current. This makes it run on the OS thread's own. Call it
/// once, after a thread has been started.
void wrapSetIdHandler() noexcept;

/// Makes the context that forked the child's real thread. Call it in the child.
void adoptContextAfterFork() noexcept;

}  // namespace weft::detail::glibc
