#include "tls_session.hpp"

namespace weft {
namespace {

detail::TlsSession* sessionOf(const std::shared_ptr<detail::Transport>& transport) noexcept {
  return dynamic_cast<detail::TlsSession*>(transport.get());
}

}  // namespace

TlsStream TlsStream::shakeHands(Stream stream, const TlsContext& context,
                                std::optional<std::string_view> server, Deadline deadline,
                                std::error_code& error) {
  const std::shared_ptr<detail::Transport> below = stream.transport();
  if (!below) {
    error = std::make_error_code(std::errc::bad_file_descriptor);
    return {};
  }
  auto session = std::make_shared<detail::TlsSession>(std::move(stream), *below, context.state_);
  error = session->shakeHands(server, deadline);
  return error ? TlsStream() : TlsStream(std::move(session));
}

TlsStream TlsStream::connect(std::string_view address, const TlsClientContext& context,
                             Deadline deadline, std::error_code& error) {
  TcpStream stream = TcpStream::connect(address, deadline, error);
  if (error) return {};
  return connect(std::move(stream), HostPort::parse(address).host, context, deadline, error);
}

TlsStream TlsStream::connect(std::string_view address, const TlsClientContext& context,
                             Deadline deadline) {
  TcpStream stream = TcpStream::connect(address, deadline);
  return connect(std::move(stream), HostPort::parse(address).host, context, deadline);
}

TlsStream TlsStream::connect(Stream stream, std::string_view host, const TlsClientContext& context,
                             Deadline deadline, std::error_code& error) {
  return shakeHands(std::move(stream), context, host, deadline, error);
}

TlsStream TlsStream::connect(Stream stream, std::string_view host, const TlsClientContext& context,
                             Deadline deadline) {
  const std::string what =
      "weft: TLS handshake with \"" + std::string(host) + "\" at " + stream.describe();
  std::error_code error;
  TlsStream secured = connect(std::move(stream), host, context, deadline, error);
  if (error) throw std::system_error(error, what);
  return secured;
}

TlsStream TlsStream::accept(Stream stream, const TlsServerContext& context, Deadline deadline,
                            std::error_code& error) {
  return shakeHands(std::move(stream), context, std::nullopt, deadline, error);
}

TlsStream TlsStream::accept(Stream stream, const TlsServerContext& context, Deadline deadline) {
  const std::string what = "weft: TLS handshake with " + stream.describe();
  std::error_code error;
  TlsStream secured = accept(std::move(stream), context, deadline, error);
  if (error) throw std::system_error(error, what);
  return secured;
}

std::string TlsStream::protocol() const {
  auto* session = sessionOf(transport());
  return session ? session->protocol() : "";
}

std::string TlsStream::peerSubject() const {
  auto* session = sessionOf(transport());
  return session ? session->peerSubject() : "";
}

}  // namespace weft
