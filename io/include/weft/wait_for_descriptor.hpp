#pragma once

// For any descriptor that `poll` takes. Errors and deadlines are as for sockets.

#include <system_error>
#include <weft/deadline.hpp>

namespace weft {

/// Parks until a read would not wait: there are bytes, or the end, or an error.
WEFT_API void waitReadable(int descriptor, Deadline deadline = {});
WEFT_API void waitReadable(int descriptor, Deadline deadline, std::error_code& error);
inline void waitReadable(int descriptor, std::error_code& error) {
  waitReadable(descriptor, {}, error);
}

/// Parks until a write would not wait.
WEFT_API void waitWritable(int descriptor, Deadline deadline = {});
WEFT_API void waitWritable(int descriptor, Deadline deadline, std::error_code& error);
inline void waitWritable(int descriptor, std::error_code& error) {
  waitWritable(descriptor, {}, error);
}

}  // namespace weft
