#include "server.hpp"

#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <weft/tls.hpp>
#include <weft/weft.hpp>

#include "connection.hpp"

namespace web {
namespace {

using namespace std::chrono_literals;

std::optional<weft::TlsServerContext> contextFor(const ServerOptions& options) {
  if (options.certificateFile.empty()) return std::nullopt;
  return weft::TlsServerContext({options.certificateFile, options.keyFile, {}, {"http/1.1"}});
}

struct MarkDone {
  void operator()(weft::WaitGroup* group) const { group->done(); }
};

class Server {
 public:
  Server(const ServerOptions& options, const Handler& handler)
      : limits_(options.limits),
        handler_(handler),
        tls_(contextFor(options)),
        listener_(weft::TcpListener::bind(options.address)) {}

  [[nodiscard]] std::string url() const {
    return (tls_ ? "https://" : "http://") + listener_.localAddress().toString();
  }

  /// Until the thread is cancelled. Then it waits for the requests in flight.
  void run();

 private:
  void acceptNext();
  void start(weft::Stream client);
  void stop();

  Limits limits_;
  const Handler& handler_;
  std::optional<weft::TlsServerContext> tls_;
  weft::TcpListener listener_;
  weft::WaitGroup starting_;
  weft::Executor connections_ = weft::newVirtualThreadPool({.name = "connection"});
};

void Server::run() try {
  for (;;) acceptNext();
} catch (const weft::Cancelled&) {
  const weft::Uncancellable stopping;
  stop();
}

void Server::acceptNext() {
  std::error_code error;
  weft::TcpStream client = listener_.accept(error);
  if (!error) return start(std::move(client));
  std::cerr << "cannot accept: " + error.message() + '\n';
  weft::this_thread::sleepFor(1s);  // Descriptors have run out, and the client waits.
}

void Server::start(weft::Stream client) {
  starting_.add();
  std::unique_ptr<weft::WaitGroup, MarkDone> pending(&starting_);
  connections_.submit([this, client = std::move(client), pending = std::move(pending)]() mutable {
    pending.reset();
    std::error_code failed;
    if (tls_) client = weft::TlsStream::accept(std::move(client), *tls_, limits_.transfer, failed);
    if (!failed) serveConnection(client, handler_, limits_);
  });
}

void Server::stop() {
  // Clients in the kernel's queue may have sent their requests already.
  std::error_code noMore;
  for (const weft::Deadline end = 1s; !end.passed();) {
    weft::TcpStream client = listener_.accept(0s, noMore);
    if (noMore) break;
    start(std::move(client));
  }
  listener_.close();
  starting_.wait();  // A task that is cancelled before it starts never does.
  connections_.stop(0s);
}

void raiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void serveUntilSignalled(const ServerOptions& options, const Handler& handler) {
  raiseDescriptorLimit();
  Server server(options, handler);
  std::optional<weft::SignalSet> stop(std::in_place, std::initializer_list<int>{SIGTERM, SIGINT});
  std::cout << "listening on " << server.url() << std::endl;
  auto running = weft::async("acceptor", [&] { server.run(); });
  stop->wait();
  stop.reset();  // A second signal ends the process at once.
  running.cancel();
  running.get();
}

}  // namespace web
