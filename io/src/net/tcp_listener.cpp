#include <sys/socket.h>

#include <weft/tcp_listener.hpp>

#include "bind.hpp"

namespace weft {

using namespace detail;

TcpListener TcpListener::bind(std::string_view address, BindOptions options,
                              std::error_code& error) {
  return TcpListener(bindSocket(address, SOCK_STREAM, options, error));
}

TcpListener TcpListener::bind(std::string_view address, BindOptions options) {
  std::error_code error;
  TcpListener listener = bind(address, options, error);
  if (error) fail(error, "bind to ", address);
  return listener;
}

TcpStream TcpListener::accept(Deadline deadline, std::error_code& error) {
  const auto own = socket();
  Parker::enterWait();
  Endpoint peer;
  Descriptor accepted(own ? own->accept(&peer, deadline) : -EBADF);
  if ((error = accepted.error())) return {};
  return TcpStream(std::make_shared<Socket>(std::move(accepted), peer));
}

TcpStream TcpListener::accept(Deadline deadline) {
  const auto own = socket();
  std::error_code error;
  TcpStream stream = accept(deadline, error);
  if (error) fail(error, "accept on ", Socket::describe(own.get()));
  return stream;
}

}  // namespace weft
