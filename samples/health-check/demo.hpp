#pragma once

#include <string>
#include <vector>
#include <weft/weft.hpp>

namespace health {

/// Loopback servers to probe when the user names none.
class DemoServers {
 public:
  DemoServers();
  ~DemoServers() { acceptors_.shutdownNow(); }
  DemoServers(const DemoServers&) = delete;
  DemoServers& operator=(const DemoServers&) = delete;

  [[nodiscard]] const std::vector<std::string>& addresses() const { return addresses_; }

  /// Returns the address of the one that it stopped.
  const std::string& stopOne();

 private:
  std::vector<std::string> addresses_;
  std::vector<weft::Future<void>> servers_;
  weft::Executor acceptors_ = weft::newVirtualThreadPool({.name = "demo-server"});
};

}  // namespace health
