#pragma once

// Annotations for Clang's -Wthread-safety. Other compilers see nothing.

#if defined(__clang__)
#define WEFT_THREAD_SAFETY(...) __attribute__((__VA_ARGS__))
#else
#define WEFT_THREAD_SAFETY(...)
#endif

/// Marks a class as a lock.
#define WEFT_CAPABILITY WEFT_THREAD_SAFETY(capability("mutex"))
/// Marks a class that holds a lock from its constructor to its destructor.
#define WEFT_SCOPED_CAPABILITY WEFT_THREAD_SAFETY(scoped_lockable)

/// The field may be read or written only while `lock` is held.
#define WEFT_GUARDED_BY(lock) WEFT_THREAD_SAFETY(guarded_by(lock))

/// The caller must hold the lock.
#define WEFT_REQUIRES(...) WEFT_THREAD_SAFETY(requires_capability(__VA_ARGS__))
/// The function returns with the lock held.
#define WEFT_ACQUIRE(...) WEFT_THREAD_SAFETY(acquire_capability(__VA_ARGS__))
/// The function returns with the lock held if it returns the given value.
#define WEFT_TRY_ACQUIRE(...) WEFT_THREAD_SAFETY(try_acquire_capability(__VA_ARGS__))
/// The caller must hold the lock, and the function releases it.
#define WEFT_RELEASE(...) WEFT_THREAD_SAFETY(release_capability(__VA_ARGS__))
/// The function checks at run time that the lock is held.
#define WEFT_ASSERT_CAPABILITY(...) WEFT_THREAD_SAFETY(assert_capability(__VA_ARGS__))

/// Exempts a function's body from the analysis. Give the reason beside each use.
#define WEFT_NO_THREAD_SAFETY_ANALYSIS WEFT_THREAD_SAFETY(no_thread_safety_analysis)
