// The REST service's handlers and pool with an OS thread for each connection, on plain blocking
// sockets and without the hooks. It has none of the service's limits and deadlines to pay for.

#include "rest-service/handlers.hpp"
// These need what that has included.
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <iostream>
#include <thread>

namespace {

using namespace std::chrono_literals;
using boost::asio::ip::tcp;

void serve(tcp::socket client, rest::ItemStore& store) {
  boost::beast::error_code error;
  client.set_option(tcp::no_delay(true), error);
  for (boost::beast::flat_buffer buffer; !error;) {
    web::Request request;
    web::http::read(client, buffer, request, error);
    if (error) return;
    web::Response response = rest::handle(store, request);
    response.prepare_payload();
    web::http::write(client, response, error);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: rest-on-threads POSTGRESQL-URL CONNECTIONS\n";
    return 2;
  }
  rest::ItemStore store({argv[1], std::stoul(argv[2]), 10'000, 5s});
  boost::asio::io_context context;
  tcp::acceptor listener(context, {boost::asio::ip::address_v4::loopback(), 0});
  std::cout << "listening on http://" << listener.local_endpoint() << std::endl;
  for (;;) std::thread(serve, listener.accept(), std::ref(store)).detach();
}
