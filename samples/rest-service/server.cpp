#include "server.hpp"

#include <iostream>
#include <weft/this_thread.hpp>

namespace rest {
namespace {

using namespace std::chrono_literals;

std::optional<weft::TlsServerContext> contextFor(const Options& options) {
  if (options.certificateFile.empty()) return std::nullopt;
  return weft::TlsServerContext({options.certificateFile, options.keyFile, {}, {"http/1.1"}});
}

struct MarkDone {
  void operator()(weft::WaitGroup* group) const { group->done(); }
};

}  // namespace

Server::Server(const Options& options)
    : limits_(options.limits),
      tls_(contextFor(options)),
      listener_(weft::TcpListener::bind(options.address)),
      store_(options.store) {}

std::string Server::url() const {
  return (tls_ ? "https://" : "http://") + listener_.localAddress().toString();
}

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
    if (!failed) serveConnection(client, store_, limits_);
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

}  // namespace rest
