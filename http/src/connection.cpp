#include "connection.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <weft/this_thread.hpp>
#include <weft/when_readable.hpp>

#include "figures.hpp"
#include "input_buffer.hpp"
#include "request_reader.hpp"
#include "response_writer.hpp"

namespace weft::detail {
namespace {

constexpr Deadline atOnce = Clock::time_point();
constexpr std::chrono::seconds maxLinger{1};
constexpr std::size_t maxHeaderLimit = std::size_t{1} << 20;

// Some clients send a line ending after a body. Returns whether anything is left.
bool skipEmptyLines(InputBuffer& input) noexcept {
  input.consume(std::min(input.bytes().find_first_not_of("\r\n"), input.bytes().size()));
  return !input.bytes().empty();
}

// Closing with bytes unread would reset the connection, and the client could lose the response.
void hangUp(Stream& stream, InputBuffer& input) {
  const Deadline lingerEnd = maxLinger;
  std::error_code gone;
  stream.shutdownWrite(lingerEnd, gone);
  do {
    input.consume(input.bytes().size());
  } while (!lingerEnd.passed() && input.fill(lingerEnd, gone));
}

const http::Limits& checkedLimits(const http::Limits& limits) {
  if (limits.maxHeader == 0 || limits.maxHeader > maxHeaderLimit) {
    throw std::invalid_argument("weft: an HTTP server's maxHeader is from 1 byte to 1 MiB");
  }
  for (const auto& [name, length] : {std::pair("idleTimeout", limits.idleTimeout),
                                     std::pair("transferTimeout", limits.transferTimeout),
                                     std::pair("handlerTimeout", limits.handlerTimeout)}) {
    if (length.nanoseconds().count() != 0) continue;
    throw std::invalid_argument(std::string("weft: an HTTP server's ") + name + " cannot be zero");
  }
  return limits;
}

}  // namespace

// What one of a connection's threads does. A callable would let go of the connection before the
// thread's `thread_local` variables are destroyed and its failure is reported, and a stop would not
// wait for those. A payload outlasts both.
class HttpConnection::Work final : public Payload {
 public:
  Work(std::shared_ptr<HttpConnection> connection, Stream stream, Deadline idleEnd) noexcept
      : connection_(std::move(connection)), stream_(std::move(stream)), idleEnd_(idleEnd) {}

  /// Moves this to a thread that starts when the stream is readable.
  VirtualThread start() && {
    const auto build = [](void* where, void* source) -> Payload* {
      return ::new (where) Work(std::move(*static_cast<Work*>(source)));
    };
    return VirtualThread(startThreadWhenReadable({.name = "http"}, transportOf(stream_), idleEnd_,
                                                 {sizeof(Work), alignof(Work), build, this}));
  }

  void run() override { connection_->resume(std::move(stream_), idleEnd_); }

 private:
  std::shared_ptr<HttpConnection> connection_;
  Stream stream_;
  Deadline idleEnd_;
};

HttpConnection::HttpConnection(HttpService& service, const Endpoint& peer)
    : service_(service), peer_(peer), needsHandshake_(service.usesTls()) {
  service_.open_.add();
  httpFigures.connections.fetch_add(1, std::memory_order_relaxed);
  const std::lock_guard held(service_.lock_);
  service_.connections_.pushBack(*this);
}

HttpConnection::~HttpConnection() {
  {
    const std::lock_guard held(service_.lock_);
    service_.connections_.remove(*this);
  }
  httpFigures.connections.fetch_sub(1, std::memory_order_relaxed);
  service_.open_.done();
}

void HttpConnection::awaitRequest(Stream stream, Deadline idleEnd) {
  const std::lock_guard held(lock_);
  const HttpService::Phase phase = service_.phase_.load();
  if (phase == HttpService::Phase::aborting) return;
  idle_ = phase == HttpService::Phase::serving;
  if (!idle_) idleEnd = atOnce;
  thread_ = Work(shared_from_this(), std::move(stream), idleEnd).start();
}

void HttpConnection::wakeIfIdle() {
  const std::lock_guard held(lock_);
  if (idle_) thread_->cancel();
}

void HttpConnection::cancel() {
  const std::lock_guard held(lock_);
  if (thread_) thread_->cancel();
}

bool HttpConnection::runsOnCaller() {
  const std::lock_guard held(lock_);
  return thread_ && thread_->id() == this_thread::id();
}

void HttpConnection::resume(Stream stream, Deadline idleEnd) {
  {
    const std::lock_guard held(lock_);
    idle_ = false;
  }
  if (this_thread::cancelled()) return awaitRequest(std::move(stream), idleEnd);
  if (needsHandshake_) {
    if (stream.isReusable()) {  // Nothing has come.
      if (!idleEnd.passed()) awaitRequest(std::move(stream), idleEnd);
      return;
    }
    if (!shakeHands(stream)) return;
    idleEnd = service_.limits_.idleTimeout;
  }
  if (answerRequests(stream, idleEnd)) awaitRequest(std::move(stream), idleEnd);
}

bool HttpConnection::shakeHands(Stream& stream) {
  needsHandshake_ = false;
  std::error_code error;
  stream =
      TlsStream::accept(std::move(stream), *service_.tls_, service_.limits_.transferTimeout, error);
  return !error;
}

// Returns whether the connection goes on, and until when it may then be idle.
bool HttpConnection::answerRequests(Stream& stream, Deadline& idleEnd) {
  InputBuffer input(stream);
  std::error_code error;
  if (!input.fill(atOnce, error) && error != std::errc::timed_out) return false;
  if (!skipEmptyLines(input)) return !idleEnd.passed();
  do {
    if (exchange(stream, input)) continue;
    hangUp(stream, input);
    return false;
  } while (skipEmptyLines(input));
  idleEnd = service_.limits_.idleTimeout;
  return true;
}

// Answers one request. Returns whether the connection can take another.
bool HttpConnection::exchange(Stream& stream, InputBuffer& input) {
  const http::Limits& limits = service_.limits_;
  RequestReader reader(stream, input, peer_, limits);
  const http::Response response = [&] {
    try {
      reader.readHeader();
    } catch (const http::Refusal& refusal) {
      return http::failure(refusal.status(), refusal.what());
    }
    return service_.router_.handle(reader.request(), limits);
  }();
  httpFigures.responses.at(static_cast<unsigned>(response.status) / 100 - HttpFigures::firstClass)
      .fetch_add(1, std::memory_order_relaxed);

  // A streamed response may go on to read the request's body.
  if (response.stream) reader.inviteBody();
  const ResponseForm form{.isHttp10 = reader.isHttp10(),
                          .headerOnly = reader.request().method() == "HEAD",
                          .keepAlive = reader.wantsKeepAlive() &&
                                       (reader.isComplete() || response.stream) &&
                                       service_.phase_.load() == HttpService::Phase::serving};
  try {
    return ResponseWriter(stream, limits.transferTimeout).send(response, form) &&
           reader.isComplete();
  } catch (const http::Refusal&) {
    return false;  // It is too late for a status, and the fault is not the program's.
  }
}

HttpService::HttpService(http::Router router, const http::ServerOptions& options)
    : router_(std::move(router)), limits_(checkedLimits(options.limits)) {
  if (!options.tls) return;
  TlsServerOptions tls = *options.tls;
  if (tls.protocols.empty()) tls.protocols = {"http/1.1", "http/1.0"};
  tls_.emplace(tls);
}

void HttpService::add(TcpStream client) {
  const auto connection = std::make_shared<HttpConnection>(*this, client.peerAddress());
  connection->awaitRequest(std::move(client),
                           usesTls() ? limits_.transferTimeout : limits_.idleTimeout);
}

bool HttpService::runsOnCaller() {
  const std::lock_guard held(lock_);
  for (HttpConnection* each = connections_.front(); each; each = each->listNext) {
    if (each->runsOnCaller()) return true;
  }
  return false;
}

void HttpService::enter(Phase phase, void (HttpConnection::*tell)()) {
  const std::lock_guard held(lock_);
  phase_.store(std::max(phase, phase_.load()));
  for (HttpConnection* each = connections_.front(); each; each = each->listNext) (each->*tell)();
}

bool HttpService::stop(Deadline grace) {
  enter(Phase::draining, &HttpConnection::wakeIfIdle);
  try {
    if (open_.waitFor(grace)) return phase_.load() == Phase::draining;
  } catch (const Cancelled&) {
    // The caller's next wait throws it again.
  }
  const Uncancellable outlivesItsConnections;
  if (open_.waitFor(atOnce)) return phase_.load() == Phase::draining;
  enter(Phase::aborting, &HttpConnection::cancel);
  open_.wait();
  return false;
}

}  // namespace weft::detail
