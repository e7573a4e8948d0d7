#include "probe.hpp"

#include <algorithm>
#include <weft/udp_socket.hpp>

#include "http_probe.hpp"

namespace health {
namespace {

using Fault = std::optional<std::string>;

constexpr int datagramsForEachAddress = 3;

Fault faultFor(std::error_code error) { return error ? Fault(error.message()) : std::nullopt; }

// A datagram may be lost, and a name's first address may be the wrong one, so the time is shared
// out.
Fault probeUdp(const std::string& address, std::string_view message, weft::Deadline deadline) {
  std::error_code error;
  const auto peers = weft::Endpoint::resolve(address, deadline, error);
  auto triesLeft = std::ssize(peers) * datagramsForEachAddress;
  for (const weft::Endpoint& peer : peers) {
    auto socket = weft::UdpSocket::connect(peer.toString(), deadline, error);
    for (int i = 0; i < datagramsForEachAddress; ++i, --triesLeft) {
      if (error && error != std::errc::timed_out) continue;
      const weft::Deadline share = (deadline.when() - weft::Clock::now()) / triesLeft;
      std::array<char, 1> reply{};
      socket.send(message, share, error);
      if (!error) socket.receive(reply, share, error);
      if (!error) return std::nullopt;
    }
  }
  return error == std::errc::timed_out ? "No reply" : faultFor(error);
}

}  // namespace

Prober::Prober(const Options& options, const std::vector<Target>& targets) try
    : timeout_(options.timeout), udpMessage_(options.udpMessage) {
  auto secure = [](const Target& target) { return target.protocol == Protocol::https; };
  if (!options.caFile.empty() || std::any_of(targets.begin(), targets.end(), secure)) {
    tls_.emplace(weft::TlsClientOptions{.caFile = options.caFile});
  }
} catch (const std::system_error& error) {
  throw BadInput(error.what());
}

Probe Prober::probe(const Target& target) const {
  const auto began = weft::Clock::now();
  Fault fault = faultOf(target, timeout_);
  return {std::move(fault), weft::Clock::now() - began};
}

Fault Prober::faultOf(const Target& target, weft::Deadline deadline) const {
  const std::string address = target.address.toString();
  if (target.protocol == Protocol::udp) return probeUdp(address, udpMessage_, deadline);
  std::error_code error;
  weft::Stream stream;
  if (target.protocol == Protocol::https) {
    stream = weft::TlsStream::connect(address, *tls_, deadline, error);
  } else {
    stream = weft::TcpStream::connect(address, deadline, error);
  }
  if (error || target.protocol == Protocol::tcp) return faultFor(error);
  return probeHttp(stream, target, deadline);
}

}  // namespace health
