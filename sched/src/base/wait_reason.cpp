#include "wait_reason.hpp"

namespace weft::detail {

const char* toString(WaitReason reason) noexcept {
  switch (reason) {
    case WaitReason::sleep:
      return "the end of a sleep";
    case WaitReason::join:
      return "a thread or task to end";
    case WaitReason::executor:
      return "an executor";
    case WaitReason::mutex:
      return "a mutex";
    case WaitReason::standardMutex:
      return "a standard mutex";
    case WaitReason::standardSharedMutex:
      return "a standard shared mutex";
    case WaitReason::spinLock:
      return "a spin lock";
    case WaitReason::stream:
      return "a stdio stream";
    case WaitReason::osThread:
      return "an OS thread to end";
    case WaitReason::condition:
      return "a condition variable";
    case WaitReason::semaphore:
      return "a semaphore";
    case WaitReason::latch:
      return "a latch";
    case WaitReason::send:
      return "room in a channel";
    case WaitReason::receive:
      return "an item from a channel";
    case WaitReason::select:
      return "a select";
    case WaitReason::waitGroup:
      return "a wait group";
    case WaitReason::barrier:
      return "a barrier";
    case WaitReason::promise:
      return "a promise";
    case WaitReason::resource:
      return "a resource from a pool";
    case WaitReason::socket:
      return "a socket";
    case WaitReason::descriptor:
      return "a descriptor";
    case WaitReason::file:
      return "a file";
    case WaitReason::futex:
      return "a standard future, latch, semaphore, atomic or static initialiser";
    case WaitReason::once:
      return "a call_once";
    case WaitReason::blocking:
      return "a blocking call";
  }
  return "something";
}

}  // namespace weft::detail
