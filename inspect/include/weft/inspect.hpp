#pragma once

// The library weft-inspect: dumps and traces as JSON, and the socket that weft-top reads. Bytes in
// a name that are not UTF-8 become U+FFFD.

#include <memory>
#include <string>
#include <vector>
#include <weft/thread_dump.hpp>
#include <weft/trace.hpp>

namespace weft {

/// As `threadDump`, but it lists every thread.
[[nodiscard]] WEFT_API std::string threadDumpJson();
/// The same of a snapshot that the caller has taken.
[[nodiscard]] WEFT_API std::string toJson(const ThreadSnapshot& snapshot);

/// In the Trace Event format, which Perfetto opens. A virtual thread parks meanwhile.
[[nodiscard]] WEFT_API std::string traceJson(const std::vector<TraceEvent>& runs);

/// While it lives, weft-top can look at this process. It answers from an OS thread of its own, and
/// so also while every carrier is stuck, and only to the process's own user and to root.
class WEFT_API Inspector {
 public:
  /// `/tmp/weft-PID.sock`
  static std::string pathFor(int process);

  Inspector();
  /// Throws as `UnixListener::bind` does.
  explicit Inspector(std::string_view path);
  /// Drops its client, and removes the socket.
  ~Inspector();
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;

 private:
  class Server;

  std::unique_ptr<Server> server_;
};

}  // namespace weft
