#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// What a thread waits for, as dumps and traces report it.
enum class WaitReason : std::uint8_t {
  sleep,
  join,
  executor,
  mutex,                ///< The awaited address is that of a word with the holder's id.
  standardMutex,        ///< A `pthread_mutex_t`.
  standardSharedMutex,  ///< A `pthread_rwlock_t`.
  spinLock,
  stream,
  osThread,  ///< The awaited address is its `pthread_t`.
  condition,
  semaphore,
  latch,
  send,
  receive,
  select,
  waitGroup,
  barrier,
  promise,
  resource,
  socket,
  descriptor,
  file,
  futex,
  once,
  blocking,
};
inline constexpr std::size_t waitReasonCount = static_cast<std::size_t>(WaitReason::blocking) + 1;

/// What is waited for, in words.
const char* toString(WaitReason reason) noexcept;

}  // namespace weft::detail
