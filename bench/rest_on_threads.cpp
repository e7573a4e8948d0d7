// The REST service's handlers and pool with an OS thread for each connection, on plain blocking
// sockets and without the hooks. It has none of the service's limits and deadlines to pay for.

#include "rest-service/handlers.hpp"
// These need what that has included.
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <iostream>
#include <thread>

namespace {

using namespace std::chrono_literals;
using boost::asio::ip::tcp;
namespace http = boost::beast::http;

void serve(tcp::socket client, const weft::http::Router& routes) {
  boost::beast::error_code error;
  client.set_option(tcp::no_delay(true), error);
  for (boost::beast::flat_buffer buffer; !error;) {
    http::request<http::string_body> received;
    http::read(client, buffer, received, error);
    if (error) return;
    weft::http::Request request(std::string(received.method_string()),
                                std::string(received.target()), {}, std::move(received.body()));
    weft::http::Response answer =
        routes.handle(request, {.handlerTimeout = std::chrono::nanoseconds::max()});
    http::response<http::string_body> response(static_cast<http::status>(answer.status), 11,
                                               std::move(answer.body));
    for (const auto& [name, value] : answer.headers) response.insert(name, value);
    response.prepare_payload();
    http::write(client, response, error);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: rest-on-threads POSTGRESQL-URL CONNECTIONS\n";
    return 2;
  }
  rest::ItemStore store({argv[1], std::stoul(argv[2]), 10'000, 5s});
  const weft::http::Router routes = rest::routesFor(store);
  boost::asio::io_context context;
  tcp::acceptor listener(context, {boost::asio::ip::address_v4::loopback(), 0});
  std::cout << "listening on http://" << listener.local_endpoint() << std::endl;
  for (;;) std::thread(serve, listener.accept(), std::cref(routes)).detach();
}
