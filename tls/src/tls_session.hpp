#pragma once

// OpenSSL works on two buffers in memory (`TlsWire`), under a lock, and never waits. The waits are
// those of the stream underneath, outside the lock, so that one thread can read while another is
// parked in a write.
//
// The holder of the read permit feeds the incoming buffer. The holder of the write permit empties
// the outgoing one. A record that has been made must be sent whole and in order, so what a write
// could not send is kept for the next.

#include <weft/detail/elastic_buffer.hpp>
#include <weft/detail/transport.hpp>
#include <weft/recursive_mutex.hpp>

#include "tls_context.hpp"
#include "tls_wire.hpp"

namespace weft::detail {

class TlsSession final : public Transport {
 public:
  /// `below` is what `stream` refers to. Throws `std::bad_alloc`.
  TlsSession(Stream stream, Transport& below, std::shared_ptr<TlsContext::State> context);

  /// Call it before any other function. `server` is set on the client's side.
  std::error_code shakeHands(std::optional<std::string_view> server, Deadline deadline);

  [[nodiscard]] std::string protocol();
  [[nodiscard]] std::string peerSubject();

  Socket& socket() noexcept override { return socket_; }
  void close() noexcept override;
  std::size_t receive(std::span<char> buffer, Deadline deadline, std::error_code& error) override;
  std::error_code send(std::span<const std::string_view> parts, Deadline deadline,
                       std::size_t& sent) override;
  std::error_code shutdownWrite(Deadline deadline) override;
  bool isQuiet() override;
  bool holdsInput() override;

 private:
  enum class Step : std::uint8_t { done, needsInput, ended, failed };

  template <class Call>
  Step step(Call call, std::error_code& error);
  bool expectServer(const std::string& host);
  std::error_code pull(Deadline deadline);
  std::error_code flush(Deadline deadline);
  std::error_code sayFarewell(Deadline deadline);
  bool hasOutput();
  void flushIfIdle() noexcept;
  void preventReset();

  Stream stream_;
  Socket& socket_;
  std::shared_ptr<TlsContext::State> context_;

  RecursiveMutex lock_;
  TlsWire wire_;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  std::error_code failure_;      // After one, OpenSSL must not be called again.
  bool ticketsMayCome_ = false;  // A TLS 1.3 client has yet to be sent any data.

  Semaphore readPermit_{1};
  ElasticBuffer incoming_;     // Guarded by the read permit. `wire_.unread` is in it.
  std::string unsent_;         // Guarded by the write permit.
  bool farewellMade_ = false;  // Likewise.
};

}  // namespace weft::detail
