#include <weft/tcp_stream.hpp>

#include "connect.hpp"
#include "sched/src/fiber/parker.hpp"

namespace weft {
using namespace detail;

TcpStream TcpStream::connect(std::string_view address, Deadline deadline, std::error_code& error) {
  Parker::enterWait();
  const std::vector<Endpoint> peers = Endpoint::resolve(address, deadline, error);
  if (error) return {};
  auto socket = connectToAny(peers, deadline, error);
  return socket ? TcpStream(std::move(socket)) : TcpStream();
}

TcpStream TcpStream::connect(std::string_view address, Deadline deadline) {
  std::error_code error;
  TcpStream stream = connect(address, deadline, error);
  if (error) fail(error, "connect to ", address);
  return stream;
}

}  // namespace weft
