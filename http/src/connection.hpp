#pragma once

// A connection is a chain of virtual threads. Each answers the requests that have come, and then
// gives the stream to `startWhenReadable` for the next, so an idle connection has no stack.
//
// A stop has two phases. The service first drains: it cancels the threads that have yet to start,
// which only makes them start. A cancellation cannot be taken back, and a request may have just
// come, so such a thread hands the stream to a fresh one. That answers what is there and closes.
// If time runs out the service aborts, and cancels every thread. It then waits for them without a
// limit, since they use the service.
//
// `HttpConnection::lock_` decides between a stop and a connection that goes idle: the stop sets the
// phase and then takes each lock, and the connection reads the phase under its lock.
// `HttpService::lock_` comes before it.

#include <atomic>
#include <memory>
#include <optional>
#include <weft/detail/intrusive_list.hpp>
#include <weft/http/server.hpp>
#include <weft/mutex.hpp>
#include <weft/virtual_thread.hpp>
#include <weft/wait_group.hpp>

namespace weft::detail {

class InputBuffer;
class HttpService;

class HttpConnection : public ListLinks<HttpConnection> {
 public:
  HttpConnection(HttpService& service, const Endpoint& peer);
  ~HttpConnection();

  /// Gives the stream to a thread that starts with the next request, or closes it at `idleEnd`.
  static void awaitRequest(const std::shared_ptr<HttpConnection>& connection, Stream stream,
                           Deadline idleEnd);

  // For the service, which has just changed its phase.
  void wakeIfIdle();
  void cancel();

  /// Its present thread. There is none until `awaitRequest` has started the first.
  [[nodiscard]] std::optional<VirtualThread> thread();

 private:
  class Work;

  // These return whether the connection goes on. They set `idleEnd` anew when it has been active.
  bool resume(Stream& stream, Deadline& idleEnd);
  bool shakeHands(Stream& stream, Deadline& idleEnd);
  bool answerRequests(Stream& stream, Deadline& idleEnd);
  bool exchange(Stream& stream, InputBuffer& input);

  HttpService& service_;
  Endpoint peer_;
  bool needsHandshake_;  // Only the connection's present thread uses it.
  Mutex lock_;
  // The lock guards these two.
  std::optional<VirtualThread> thread_;
  bool idle_ = false;  // The thread has yet to start, and a drain must wake it.
};

/// A server's connections, and what they share. It must be stopped before it is destroyed.
class HttpService {
 public:
  HttpService(http::Router router, const http::ServerOptions& options);

  [[nodiscard]] bool usesTls() const noexcept { return tls_.has_value(); }
  void add(TcpStream client);
  [[nodiscard]] bool runsOnCaller();
  /// As `http::Server::stop`. No connection may be added from here on.
  bool stop(Deadline grace);

 private:
  friend class HttpConnection;

  enum class Phase : std::uint8_t { serving, draining, aborting };

  template <class Visit>
  void forEachConnection(Visit visit);
  void enter(Phase phase, void (HttpConnection::*tell)());
  void reportUnendedRequests();

  const http::Router router_;
  const http::Limits limits_;
  std::optional<TlsServerContext> tls_;
  std::atomic<Phase> phase_{Phase::serving};  // Written by the thread that stops it.
  Mutex lock_;
  IntrusiveList<HttpConnection> connections_;  // Guarded by the lock.
  WaitGroup open_;
};

}  // namespace weft::detail
