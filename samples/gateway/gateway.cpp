#include "gateway.hpp"

#include <algorithm>
#include <cmath>
#include <weft/virtual_thread.hpp>

#include "forwarding.hpp"

namespace gateway {
namespace {

using namespace std::chrono_literals;
using weft::http::failure;
using weft::http::Response;
using weft::http::Status;

// These change nothing (RFC 9110, section 9.2.1), so it does no harm if a backend gets one twice.
bool isSafe(const std::string& method) noexcept {
  return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "TRACE";
}

std::string metricHeading(const std::string& name, const char* type, const char* help) {
  return "# HELP " + name + ' ' + help + "\n# TYPE " + name + ' ' + type + '\n';
}

}  // namespace

Gateway::Gateway(const Options& options)
    : options_(options),
      checks_(weft::newScheduledThreadPool(std::ssize(options.backends), "health")) {
  if (options.rate) {
    limiter_.emplace(*options.rate,
                     options.burst.value_or(static_cast<int>(std::ceil(*options.rate))));
  }
  for (const std::string& address : options.backends) {
    Backend& backend = backends_.emplace_back(address, options);
    checks_.scheduleWithFixedDelay([&backend] { backend.checkHealth(); }, 0s,
                                   options.healthInterval);
  }
}

// A request that has not been sent goes on to each other backend in turn, whatever its method. One
// that has been sent is sent again only if it is safe.
Response Gateway::handle(weft::http::Request& request) {
  if (limiter_ && !limiter_->tryAcquire()) {
    ++rateLimited_;
    Response refusal = failure(Status::tooManyRequests, "the rate limit has been reached");
    refusal.headers.add("Retry-After", std::to_string(std::lround(std::ceil(1 / *options_.rate))));
    return refusal;
  }

  const weft::Deadline deadline = options_.timeout;
  int retriesLeft = isSafe(request.method()) ? options_.retries : 0;
  Failure last = Failure::noBackend;
  std::vector<Backend*> tried;
  for (Backend* backend = nextBackend(tried); backend;) {
    auto outcome = attempt(*backend, request, deadline);
    if (auto* response = std::get_if<Response>(&outcome)) return std::move(*response);
    if (deadline.passed()) return failure(Status::gatewayTimeout, "no backend answered in time");
    last = std::get<Failure>(outcome);
    const bool wasSent = last == Failure::afterSending;
    if (wasSent && retriesLeft == 0) break;
    tried.push_back(backend);
    Backend* other = nextBackend(tried);
    if (wasSent) {
      --retriesLeft;
      ++retries_;
    }
    // If there is no other, this one may only have closed an idle connection.
    if (other || !wasSent) backend = other;
  }
  if (last == Failure::afterSending) {
    return failure(Status::badGateway, "the backend failed after it had been sent the request");
  }
  return weft::http::unavailable(
      last == Failure::queueFull ? "too many requests are waiting" : "no backend is up",
      options_.healthInterval);
}

Backend* Gateway::nextBackend(const std::vector<Backend*>& avoided) noexcept {
  auto isCandidate = [&](Backend& each) {
    return each.isUp() && std::ranges::count(avoided, &each) == 0;
  };
  // The turn counts only candidates, or the one after a dead backend would get a double share.
  const auto candidates = static_cast<std::size_t>(std::ranges::count_if(backends_, isCandidate));
  std::size_t toSkip = turn_++ % std::max<std::size_t>(candidates, 1);
  Backend* chosen = nullptr;
  for (Backend& each : backends_) {
    if (!isCandidate(each)) continue;
    chosen = &each;
    if (toSkip == 0) break;
    --toSkip;
  }
  return chosen;
}

std::variant<Response, Gateway::Failure> Gateway::attempt(Backend& backend,
                                                          weft::http::Request& request,
                                                          weft::Deadline deadline) const {
  Failure stage = Failure::beforeSending;
  try {
    Loan upstream = backend.borrow(deadline);
    if (!backend.isUp()) return stage;  // It went down after this request chose it.
    ++backend.requests;
    stage = Failure::afterSending;
    // On a thread of its own, since parsing the response takes a large frame. On top of this
    // thread's frames it would touch one more page, which in time every waiting request would hold.
    return weft::async([&] {
             upstream->send(forwardedHeader(request, backend.address()), request.body(), deadline);
             return relayResponse(std::move(upstream), request.method() == "HEAD", deadline,
                                  options_.timeout);
           })
        .get();
  } catch (const weft::Rejected&) {
    return Failure::queueFull;
  } catch (const weft::WriteError& error) {
    if (error.bytesSent() == 0) stage = Failure::beforeSending;
  } catch (const std::system_error&) {
    // The stage tells all that matters.
  }
  ++backend.failures;
  return stage;
}

bool Gateway::hasHealthyBackend() const noexcept {
  return std::ranges::any_of(backends_, &Backend::isUp);
}

std::string Gateway::metrics() const {
  std::string lines;
  auto total = [&](const std::string& name, const char* help, std::uint64_t value) {
    lines += metricHeading(name, "counter", help) + name + ' ' + std::to_string(value) + '\n';
  };
  auto forEachBackend = [&](const std::string& name, const char* type, const char* help,
                            std::uint64_t (*valueOf)(const Backend&)) {
    lines += metricHeading(name, type, help);
    for (const Backend& each : backends_) {
      lines +=
          name + "{backend=\"" + each.address() + "\"} " + std::to_string(valueOf(each)) + '\n';
    }
  };
  total("gateway_retries_total", "Safe requests that were tried again.", retries_);
  total("gateway_rate_limited_total", "Requests that were refused with 429.", rateLimited_);
  forEachBackend("gateway_backend_up", "gauge", "Whether the backend is healthy.",
                 [](const Backend& each) -> std::uint64_t { return each.isUp() ? 1 : 0; });
  forEachBackend("gateway_backend_requests_total", "counter", "Requests sent to the backend.",
                 [](const Backend& each) { return each.requests.load(); });
  forEachBackend("gateway_backend_failures_total", "counter", "Attempts that got no response.",
                 [](const Backend& each) { return each.failures.load(); });
  forEachBackend("gateway_backend_busy_connections", "gauge", "Connections that are in use.",
                 [](const Backend& each) { return each.connections().leased; });
  forEachBackend("gateway_backend_waiting_requests", "gauge", "Requests that wait for one.",
                 [](const Backend& each) { return each.connections().waiting; });
  return lines;
}

}  // namespace gateway
