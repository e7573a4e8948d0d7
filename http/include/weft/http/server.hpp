#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <weft/http/router.hpp>
#include <weft/tls.hpp>

namespace weft::http {

struct ServerOptions {
  /// As for `TcpListener::bind`.
  std::string address = "127.0.0.1:8080";
  Limits limits{};
  /// If set, it serves HTTPS.
  std::optional<TlsServerOptions> tls{};
  /// How long a stop waits for the requests that have begun, before it cancels their handlers.
  Duration stopTimeout = std::chrono::seconds(30);
};

/// Serves HTTP/1.1 in the background. A connection has a virtual thread only while it has a
/// request. That is named after the route, as in `GET /items/{id}`, or `http` until one is chosen.
class WEFT_API Server {
 public:
  /// It is listening when this returns. Throws `std::system_error` if the address or a TLS file
  /// cannot be used, and `std::invalid_argument` for a bad limit.
  explicit Server(Router router, const ServerOptions& options = {});
  /// Calls `stop`.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  [[nodiscard]] Endpoint localAddress() const noexcept;
  /// Such as `http://127.0.0.1:8080`.
  [[nodiscard]] std::string url() const;

  /// Closes the listener and the idle connections, and parks until the requests that have begun
  /// have been answered. After `stopTimeout`, or if the caller is cancelled, it cancels their
  /// handlers, waits for that, and returns false. The error handler is told of those that take over
  /// a second to end. Any threads may call it, any number of times, but a handler of this server
  /// gets `std::logic_error`.
  bool stop();

 private:
  class State;

  std::unique_ptr<State> state_;
};

/// The body of a service's `main`. It raises the limit on open files as far as allowed, starts a
/// `Server`, prints `listening on URL`, and parks until SIGTERM or SIGINT. Then it stops the
/// server, and returns as `Server::stop` does. A second signal ends the process at once.
WEFT_API bool serve(Router router, const ServerOptions& options = {});

}  // namespace weft::http
