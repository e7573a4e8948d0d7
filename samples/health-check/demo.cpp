#include "demo.hpp"

namespace health {

DemoServers::DemoServers() {
  for (int i = 0; i < 3; ++i) {
    // On 127.0.0.1, another program could take the port of the one that is stopped.
    auto listener = weft::TcpListener::bind("127.0.0.2:0");
    addresses_.push_back(listener.localAddress().toString());
    servers_.push_back(acceptors_.submit([listener = std::move(listener)]() mutable {
      for (;;) listener.accept().close();
    }));
  }
}

// The task owns its listener, so the port is closed once the task has ended.
const std::string& DemoServers::stopOne() {
  servers_[1].cancel();
  servers_[1].wait();
  return addresses_[1];
}

}  // namespace health
