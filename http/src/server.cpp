#include <stdexcept>
#include <weft/detail/error_report.hpp>
#include <weft/http/server.hpp>
#include <weft/tcp_listener.hpp>
#include <weft/this_thread.hpp>

#include "connection.hpp"

namespace weft::http {
namespace {

// When descriptors have run out, nothing tells that one is free again. The clients wait meanwhile.
constexpr std::chrono::milliseconds pauseAfterFailedAccept{100};
constexpr std::chrono::seconds minTimeBetweenReports{10};
// Bounds the emptying of the listener's queue, into which clients may go on coming.
constexpr int maxLastClients = 65'536;

}  // namespace

class Server::State {
 public:
  State(Router router, const ServerOptions& options)
      : service(std::move(router), options),
        listener(TcpListener::bind(options.address)),
        stopTimeout_(options.stopTimeout),
        acceptor_(startVirtual("http-acceptor", [this] { acceptUntilCancelled(); })) {}

  bool stop() {
    const Deadline grace = stopTimeout_;
    {
      const Uncancellable endsSoon;
      acceptor_.cancel();
      acceptor_.join();
    }
    return service.stop(grace);
  }

  detail::HttpService service;
  TcpListener listener;

 private:
  void acceptUntilCancelled() try {
    for (;;) acceptNext();
  } catch (const Cancelled&) {
    const Uncancellable stopping;
    acceptLastClients();
  }

  void acceptNext() try { service.add(listener.accept()); } catch (const std::exception&) {
    if (quietUntil_.passed()) {
      quietUntil_ = minTimeBetweenReports;
      detail::reportError(this_thread::name(), std::current_exception());
    }
    this_thread::sleepFor(pauseAfterFailedAccept);
  }

  // Those in the kernel's queue may have sent their requests already.
  void acceptLastClients() {
    std::error_code noMore;
    for (int count = 0; count < maxLastClients; ++count) {
      TcpStream client = listener.accept(Clock::time_point(), noMore);
      if (noMore) break;
      service.add(std::move(client));
    }
    listener.close();
  }

  Duration stopTimeout_;
  Deadline quietUntil_ = Clock::time_point();  // Only the acceptor uses it.
  VirtualThread acceptor_;
};

Server::Server(Router router, const ServerOptions& options)
    : state_(std::make_unique<State>(std::move(router), options)) {}

Server::~Server() { stop(); }

Endpoint Server::localAddress() const noexcept { return state_->listener.localAddress(); }

std::string Server::url() const {
  return (state_->service.usesTls() ? "https://" : "http://") + localAddress().toString();
}

bool Server::stop() {
  if (state_->service.runsOnCaller()) {
    throw std::logic_error("weft: a handler cannot stop its own server, which would wait for it");
  }
  return state_->stop();
}

}  // namespace weft::http
