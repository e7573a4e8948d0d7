#pragma once

#include <weft/executor.hpp>
#include <weft/tcp_listener.hpp>
#include <weft/tls.hpp>
#include <weft/wait_group.hpp>

#include "options.hpp"

namespace rest {

/// Accepts connections, and gives each a virtual thread.
class Server {
 public:
  /// Call it on a virtual thread, where a time limit reaches into libpq.
  explicit Server(const Options& options);

  [[nodiscard]] std::string url() const;

  /// Until the thread is cancelled. Then it waits for the requests in flight.
  void run();

 private:
  void acceptNext();
  void start(weft::Stream client);
  void stop();

  Limits limits_;
  std::optional<weft::TlsServerContext> tls_;
  weft::TcpListener listener_;
  ItemStore store_;
  weft::WaitGroup starting_;
  weft::Executor connections_ = weft::newVirtualThreadPool({.name = "connection"});
};

}  // namespace rest
