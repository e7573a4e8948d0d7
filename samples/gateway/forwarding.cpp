#include "forwarding.hpp"

#include <memory>
#include <vector>
#include <weft/host_port.hpp>

namespace gateway {
namespace {

// A body of up to this size is held whole. A slow client then keeps no connection to a backend, and
// a failure in the middle can still be retried.
constexpr std::size_t maxHeldBody = 64 << 10;
constexpr std::size_t streamedPiece = 16 << 10;

// The others concern one connection only (RFC 9110, section 7.6.1), or how the body comes over it.
weft::http::Headers endToEndFields(const weft::http::Headers& headers) {
  static const weft::http::Headers always{
      {"Connection",
       "Connection,Keep-Alive,Proxy-Connection,Proxy-Authenticate,Proxy-Authorization,TE,Trailer,"
       "Transfer-Encoding,Upgrade,Content-Length,Expect"}};
  weft::http::Headers kept;
  for (const auto& [name, value] : headers) {
    if (!always.lists("Connection", name) && !headers.lists("Connection", name)) {
      kept.add(name, value);
    }
  }
  return kept;
}

}  // namespace

std::string forwardedHeader(weft::http::Request& request, const std::string& backendAddress) {
  const weft::http::Headers& received = request.headers();
  weft::http::Headers fields = endToEndFields(received);
  if (!fields.find("Host")) fields.add("Host", backendAddress);
  // In place of any that the client has sent, which a backend could not tell from the gateway's.
  fields.set("X-Forwarded-For", weft::HostPort::parse(request.peerAddress().toString()).host);
  if (received.find("Content-Length") || received.find("Transfer-Encoding")) {
    fields.add("Content-Length", std::to_string(request.body().size()));
  }
  std::string header = request.method() + ' ' + request.target() + " HTTP/1.1\r\n";
  for (const auto& [name, value] : fields) header.append(name).append(": ").append(value) += "\r\n";
  return header + "\r\n";
}

weft::http::Response relayResponse(Loan upstream, bool forHead, weft::Deadline deadline,
                                   weft::Duration readTimeout) {
  const ResponseHeader header = upstream->readHeader(forHead, deadline);
  weft::http::Response response{header.status, endToEndFields(header.headers)};
  if (upstream->isAtEnd()) {
    // After HEAD, the length is that of a body which is never written.
    if (forHead) response.stream = [](weft::http::BodyWriter&) {};
    response.streamLength = header.contentLength;
  } else if (header.contentLength && *header.contentLength <= maxHeldBody) {
    response.body.resize(*header.contentLength);
    for (std::span<char> rest = response.body; !rest.empty();) {
      rest = rest.subspan(upstream->readBody(rest, deadline));
    }
  } else {
    response.streamLength = header.contentLength;
    response.stream = [loan = std::make_shared<Loan>(std::move(upstream)),
                       readTimeout](weft::http::BodyWriter& client) {
      std::vector<char> piece(streamedPiece);
      while (const std::size_t size = (*loan)->readBody(piece, readTimeout)) {
        client.write({piece.data(), size});
      }
    };
  }
  return response;
}

}  // namespace gateway
