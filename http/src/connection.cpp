#include "connection.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <weft/detail/error_report.hpp>
#include <weft/detail/thread_label.hpp>
#include <weft/this_thread.hpp>
#include <weft/when_readable.hpp>

#include "figures.hpp"
#include "input_buffer.hpp"
#include "refusal.hpp"
#include "request_reader.hpp"
#include "response_writer.hpp"

namespace weft::detail {
namespace {

constexpr Deadline atOnce = Clock::time_point();
constexpr std::chrono::seconds maxLinger{1};
// A cancelled handler that takes longer than this to end is reported.
constexpr std::chrono::seconds maxSilentWait{1};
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
  } while (input.fill(lingerEnd, gone) && !lingerEnd.passed());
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

  void run() override {
    Stream stream = std::move(stream_);  // So that the client need not wait for the thread's end.
    if (connection_->resume(stream, idleEnd_))
      awaitRequest(connection_, std::move(stream), idleEnd_);
  }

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

void HttpConnection::awaitRequest(const std::shared_ptr<HttpConnection>& connection, Stream stream,
                                  Deadline idleEnd) {
  const std::lock_guard held(connection->lock_);
  const HttpService::Phase phase = connection->service_.phase_.load();
  if (phase == HttpService::Phase::aborting) return;
  connection->idle_ = phase == HttpService::Phase::serving;
  connection->thread_ =
      Work(connection, std::move(stream), connection->idle_ ? idleEnd : atOnce).start();
}

void HttpConnection::wakeIfIdle() {
  const std::lock_guard held(lock_);
  if (idle_) thread_->cancel();
}

void HttpConnection::cancel() {
  const std::lock_guard held(lock_);
  if (thread_) thread_->cancel();
}

std::optional<VirtualThread> HttpConnection::thread() {
  const std::lock_guard held(lock_);
  return thread_;
}

bool HttpConnection::resume(Stream& stream, Deadline& idleEnd) {
  {
    const std::lock_guard held(lock_);
    idle_ = false;
  }
  if (this_thread::cancelled()) return true;
  if (needsHandshake_) {
    if (stream.isReusable()) return !idleEnd.passed();  // Nothing has come.
    if (!shakeHands(stream, idleEnd)) return false;
  }
  return answerRequests(stream, idleEnd);
}

bool HttpConnection::shakeHands(Stream& stream, Deadline& idleEnd) {
  needsHandshake_ = false;
  std::error_code error;
  stream =
      TlsStream::accept(std::move(stream), *service_.tls_, service_.limits_.transferTimeout, error);
  idleEnd = service_.limits_.idleTimeout;
  return !error;
}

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
  labelThisThread(nullptr);  // It may have answered another request.
  const http::Response response = answerOrRefuse([&] {
    reader.readHeader();
    return service_.router_.handle(reader.request(), limits);
  });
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
  HttpConnection::awaitRequest(connection, std::move(client),
                               usesTls() ? limits_.transferTimeout : limits_.idleTimeout);
}

template <class Visit>
void HttpService::forEachConnection(Visit visit) {
  const std::lock_guard held(lock_);
  for (HttpConnection* each = connections_.front(); each; each = each->listNext) visit(*each);
}

bool HttpService::runsOnCaller() {
  bool found = false;
  forEachConnection([&found](HttpConnection& connection) {
    const auto thread = connection.thread();
    found = found || (thread && thread->id() == this_thread::id());
  });
  return found;
}

void HttpService::enter(Phase phase, void (HttpConnection::*tell)()) {
  {
    const std::lock_guard held(lock_);
    phase_.store(std::max(phase, phase_.load()));
  }
  forEachConnection(std::mem_fn(tell));
}

// One report for each route, however many clients there are.
void HttpService::reportUnendedRequests() {
  std::map<std::string, std::size_t> counts;
  forEachConnection([&counts](HttpConnection& connection) {
    if (const auto thread = connection.thread()) ++counts[thread->name()];
  });
  for (const auto& [route, count] : counts) {
    const std::runtime_error unended(
        "weft: the HTTP server's stop still waits for " + std::to_string(count) +
        (count == 1 ? " request" : " requests") + " that it has cancelled; see a thread dump");
    reportError(route, std::make_exception_ptr(unended));
  }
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
  if (!open_.waitFor(maxSilentWait)) reportUnendedRequests();
  open_.wait();
  return false;
}

}  // namespace weft::detail
