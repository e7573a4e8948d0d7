#include "tls_session.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <mutex>

#include "tls_error.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t maxRecord = SSL3_RT_MAX_PLAIN_LENGTH;
// The most memory for outgoing records that a connection keeps between writes.
constexpr std::size_t maxIdleOutgoing = 2048;
// A peer may send records that hold no data for as long as it likes, so a call that has no time
// left reads only this often.
constexpr int maxLateReads = 8;

const Deadline noTime = Clock::time_point();

std::error_code errorOf(std::errc code) noexcept { return std::make_error_code(code); }

// One record's worth from the front. Small parts are joined, so as not to cost a record each.
std::string_view nextRecord(std::span<const std::string_view> parts, std::string& joined) {
  if (parts.size() == 1 || (!parts.empty() && parts[0].size() >= maxRecord)) {
    return parts[0].substr(0, maxRecord);
  }
  for (const std::string_view part : parts) {
    joined += part.substr(0, maxRecord - joined.size());
    if (joined.size() == maxRecord) break;
  }
  return joined;
}

}  // namespace

TlsSession::TlsSession(Stream stream, Transport& below, std::shared_ptr<TlsContext::State> context)
    : stream_(std::move(stream)),
      socket_(below.socket()),
      context_(std::move(context)),
      ssl_(SSL_new(context_->context.get()), SSL_free) {
  BIO* wire = ssl_ ? wire_.newBio() : nullptr;
  if (!wire) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), wire, wire);
}

// Nothing in here switches between the call and the look at the error queue, which without the
// hooks is the carrier's.
template <class Call>
TlsSession::Step TlsSession::step(Call call, std::error_code& error) {
  const std::lock_guard held(lock_);
  if ((error = stream_.isOpen() ? failure_ : errorOf(std::errc::bad_file_descriptor))) {
    return Step::failed;
  }
  if (ERR_peek_error() != 0) ERR_clear_error();
  const int result = call(ssl_.get());
  switch (result > 0 ? SSL_ERROR_NONE : SSL_get_error(ssl_.get(), result)) {
    case SSL_ERROR_NONE:
      return Step::done;
    case SSL_ERROR_WANT_READ:
      return Step::needsInput;
    case SSL_ERROR_ZERO_RETURN:
      return Step::ended;
    default:
      const bool refused = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
      error = takeOpenSslError();
      if (refused) error = certificateError(SSL_get_verify_result(ssl_.get()));
      failure_ = error;
      return Step::failed;
  }
}

// Call it only when OpenSSL needs input, and so has taken all of the last.
std::error_code TlsSession::pull(Deadline deadline) {
  std::error_code error;
  const std::string_view bytes = incoming_.readFrom(stream_, deadline, error);
  if (bytes.empty()) return error ? error : IoError::unexpectedEnd;
  const std::lock_guard held(lock_);
  wire_.unread = bytes;
  return {};
}

std::error_code TlsSession::flush(Deadline deadline) {
  {
    const std::lock_guard held(lock_);
    if (unsent_.empty()) unsent_.swap(wire_.written);
    unsent_ += wire_.written;
    wire_.written.clear();
  }
  std::error_code error;
  try {
    if (!unsent_.empty()) unsent_.erase(0, stream_.writeAll(unsent_, deadline, error));
  } catch (const WriteCancelled& cancelled) {
    unsent_.erase(0, cancelled.bytesSent());
    throw Cancelled(cancelled.reason());
  }
  if (unsent_.empty() && unsent_.capacity() > maxIdleOutgoing) std::string().swap(unsent_);
  return error;
}

bool TlsSession::hasOutput() {
  const std::lock_guard held(lock_);
  return !wire_.written.empty();
}

// For an alert, which is a courtesy.
void TlsSession::flushIfIdle() noexcept try {
  const Uncancellable doesNotWait;
  if (const Permit permit{writePermit(), noTime}) flush(noTime);
} catch (const std::exception&) {
}

// With an empty name OpenSSL would check none.
bool TlsSession::expectServer(const std::string& host) {
  if (host.empty() || host.find('\0') != std::string::npos) return false;
  const std::string address = host.substr(0, host.find('%'));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), address.c_str()) == 1) return true;
  const std::string name = host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
  SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // To OpenSSL a leading dot means any name in that domain.
  return !name.empty() && !name.starts_with('.') && SSL_set1_host(ssl_.get(), name.c_str()) == 1 &&
         SSL_set_tlsext_host_name(ssl_.get(), name.c_str()) == 1;
}

std::error_code TlsSession::shakeHands(std::optional<std::string_view> server, Deadline deadline) {
  if (server && !expectServer(std::string(*server))) return errorOf(std::errc::invalid_argument);
  for (std::error_code error;;) {
    const Step reached = step(server ? SSL_connect : SSL_accept, error);
    if (reached == Step::ended) return IoError::unexpectedEnd;
    if (reached == Step::failed) {
      flushIfIdle();
      return error;
    }
    error = flush(deadline);
    if (reached == Step::done && SSL_version(ssl_.get()) >= TLS1_3_VERSION) {
      ticketsMayCome_ = server.has_value();
      // The server's last flight is only tickets. A client that has left may have sent data first.
      if (!server && (error == std::errc::broken_pipe || error == std::errc::connection_reset))
        return {};
    }
    if (error || reached == Step::done || (error = pull(deadline))) return error;
    if (deadline.passed()) return errorOf(std::errc::timed_out);
  }
}

std::size_t TlsSession::receive(std::span<char> buffer, Deadline deadline, std::error_code& error) {
  const Permit permit(readPermit_, deadline);
  error = permit ? std::error_code() : errorOf(std::errc::timed_out);
  for (int lateReads = 0; !error && !buffer.empty(); error = pull(deadline)) {
    std::size_t count = 0;
    auto read = [&](SSL* ssl) {
      const int result = SSL_read_ex(ssl, buffer.data(), buffer.size(), &count);
      if (count != 0) ticketsMayCome_ = false;
      return result;
    };
    const Step reached = step(read, error);
    if (hasOutput()) flushIfIdle();
    if (reached != Step::needsInput) return count;
    if (deadline.passed() && ++lateReads > maxLateReads) {
      error = errorOf(std::errc::timed_out);
      break;
    }
  }
  return 0;
}

// Only OpenSSL can tell a session ticket or a key update from data, so it is given what has come.
// Any answer that it makes goes out with the next write.
bool TlsSession::isQuiet() {
  const Permit permit(readPermit_, noTime);
  if (!permit) return false;
  bool withinRecord = false;
  auto peek = [&withinRecord](SSL* ssl) {
    char first = 0;
    const int result = SSL_peek(ssl, &first, 1);
    withinRecord = SSL_has_pending(ssl) == 1 || SSL_rstate_string(ssl) == std::string_view("RB");
    return result;
  };
  std::error_code error;
  for (int reads = 0; step(peek, error) == Step::needsInput; ++reads) {
    if (stream_.isReusable()) {
      incoming_.shrink();  // It may now be idle for long, with no read in progress.
      return !withinRecord;
    }
    if (reads == maxLateReads || pull(noTime)) break;
  }
  return false;
}

// Part of a record does not count: OpenSSL has then taken it from the buffer, and wants more.
bool TlsSession::holdsInput() {
  const Uncancellable doesNotWait;
  const Permit permit(readPermit_, noTime);
  const std::lock_guard held(lock_);
  if (failure_ || !wire_.unread.empty() || SSL_pending(ssl_.get()) > 0 ||
      (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0) {
    return true;
  }
  if (permit) incoming_.shrink();  // It may now be idle for long, with no read in progress.
  return transportOf(stream_)->holdsInput();
}

std::error_code TlsSession::send(std::span<const std::string_view> parts, Deadline deadline,
                                 std::size_t& sent) {
  std::error_code error = unsent_.empty() ? std::error_code() : flush(deadline);
  if (!error && farewellMade_ && stream_.isOpen()) error = errorOf(std::errc::broken_pipe);
  if (error) return error;
  std::string joined;
  const std::string_view record = nextRecord(parts, joined);
  auto write = [record](SSL* ssl) {
    return record.empty() ? 1 : SSL_write(ssl, record.data(), static_cast<int>(record.size()));
  };
  if (step(write, error) != Step::done) return error ? error : errorOf(std::errc::broken_pipe);
  sent += record.size();
  error = flush(deadline);
  if (!error && record.empty()) stream_.writeAll("", deadline, error);  // It may be TLS too.
  return error;
}

// The caller must hold the write permit.
std::error_code TlsSession::sayFarewell(Deadline deadline) {
  std::error_code error;
  // Zero means that the peer has yet to say its own.
  auto shutDown = [](SSL* ssl) { return SSL_shutdown(ssl) >= 0 ? 1 : -1; };
  if (!farewellMade_ && step(shutDown, error) == Step::failed) return error;
  farewellMade_ = true;
  return flush(deadline);
}

std::error_code TlsSession::shutdownWrite(Deadline deadline) {
  const Permit permit(writePermit(), deadline);
  std::error_code error = permit ? sayFarewell(deadline) : errorOf(std::errc::timed_out);
  if (!error) stream_.shutdownWrite(deadline, error);
  return error;
}

// The caller must hold the lock. A filter costs some microseconds, so bytes that are already on
// their way get one only if a record is likely to cross them.
void TlsSession::preventReset() {
  ignoreLaterRecords(socket_, ticketsMayCome_ ? AtRisk::unacknowledged : AtRisk::unsent);
  if (const Permit noReader{readPermit_, noTime}) discardLastRecords(socket_);
}

// With a write in progress or left unfinished, the peer must not take this for a clean end.
void TlsSession::close() noexcept {
  try {
    const Uncancellable doesNotWait;
    const auto held = mayWaitForVirtualThreads() ? std::unique_lock(lock_)
                                                 : std::unique_lock(lock_, std::try_to_lock);
    if (const Permit permit{writePermit(), noTime}; held && permit && !writeUnfinished) {
      sayFarewell(noTime);
      preventReset();
    }
  } catch (const std::exception&) {
  }
  stream_.close();
}

std::string TlsSession::protocol() {
  const std::lock_guard held(lock_);
  const unsigned char* name = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &length);
  return {name, name + length};
}

std::string TlsSession::peerSubject() {
  const std::lock_guard held(lock_);
  const X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new(BIO_s_mem()), BIO_free);
  if (!certificate || !text) return {};
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
  char* bytes = nullptr;
  const long length = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, bytes + length};
}

}  // namespace weft::detail
