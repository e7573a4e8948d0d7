// Forwards TCP connections, with a virtual thread for each direction of each.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <iostream>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

namespace {

// The end of one direction is passed on, and the other direction goes on.
void forward(weft::Stream& from, weft::Stream& to) {
  weft::copy(from, to);
  to.shutdownWrite();
}

void proxy(weft::TcpStream client, const std::string& target) {
  weft::TcpStream server;
  try {
    server = weft::TcpStream::connect(target, 10s);
    for (auto* each : {&client, &server}) each->setOption(weft::option::keepAlive, true);
    weft::Scope directions;
    directions.fork([&] { forward(client, server); });
    directions.fork([&] { forward(server, client); });
    directions.join();
  } catch (...) {
    // Neither peer may take what it got for the whole. The error handler prints the cause.
    client.abort();
    server.abort();
    throw;
  }
}

void serve(weft::TcpListener& listener, const std::string& target) {
  auto connections = weft::newVirtualThreadPool({.name = "connection"});
  for (std::error_code error;;) {
    auto client = listener.accept(error);
    if (error) {
      std::cerr << "cannot accept: " + error.message() + '\n';
      weft::this_thread::sleepFor(1s);  // Descriptors have run out.
      continue;
    }
    connections.submit(
        [client = std::move(client), &target]() mutable { proxy(std::move(client), target); });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::string address = "127.0.0.1:9000";
  std::string target;
  CLI::App app("Forwards TCP connections until it gets SIGTERM or SIGINT.", "tcp-proxy");
  app.add_option("target", target, "Where to, as host:port")->required();
  app.add_option("-l,--listen", address, "Where from")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  weft::HostPort::parse(target);

  weft::SignalSet stop{SIGTERM, SIGINT};
  auto listener = weft::TcpListener::bind(address);
  std::cout << "listening on " << listener.localAddress().toString() << std::endl;
  weft::Scope server;
  server.fork([&] { serve(listener, target); });
  stop.wait();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
