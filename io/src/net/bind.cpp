#include "bind.hpp"

#include <netinet/in.h>

#include <climits>

namespace weft::detail {
namespace {

long bindTo(int socket, const Endpoint& address, int type, BindOptions options) noexcept {
  auto set = [socket](int level, int option, int value) {
    return systemCall(SYS_setsockopt, socket, level, option, &value, sizeof value);
  };
  // To a datagram socket it would mean sharing the port.
  long result = set(SOL_SOCKET, SO_REUSEADDR, type == SOCK_STREAM);
  if (result == 0 && options.reusePort) result = set(SOL_SOCKET, SO_REUSEPORT, 1);
  if (result == 0 && options.ipv6Only && address.isIpv6())
    result = set(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (result == 0) result = systemCall(SYS_bind, socket, address.data(), address.size());
  if (result == 0 && type == SOCK_STREAM) result = systemCall(SYS_listen, socket, INT_MAX);
  return result;
}

}  // namespace

std::shared_ptr<Socket> bindSocket(std::string_view address, int type, BindOptions options,
                                   std::error_code& error) {
  for (const Endpoint& candidate : Endpoint::resolve(address, {}, error)) {
    Descriptor socket = Socket::open(candidate.family(), type);
    error = socket.error();
    if (!error) error = errorIfNegative(bindTo(socket.get(), candidate, type, options));
    if (!error) {
      const Endpoint bound = Socket::localAddressOf(socket.get());
      return std::make_shared<Socket>(std::move(socket), bound);
    }
    // A port that is in use is an answer. Going on would put two servers behind one name.
    if (error != std::errc::address_not_available &&
        error != std::errc::address_family_not_supported) {
      break;
    }
  }
  return nullptr;
}

}  // namespace weft::detail
