#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <weft/http/request.hpp>
#include <weft/http/response.hpp>

namespace weft::http {

/// Plain blocking code, which runs on many virtual threads at once. `Refusal` gives its status.
/// `Rejected`, a timeout, and the `TaskCancelled` of a quota or a shutdown give 503. Any other
/// exception gives 500 and goes to the error handler.
using Handler = std::function<Response(Request&)>;

/// A server throws `std::invalid_argument` if one of these but `maxBody` is zero.
struct Limits {
  /// In bytes, with the request line; then 431. At most 1 MiB.
  std::size_t maxHeader = 8192;
  /// In bytes; then 413.
  std::uint64_t maxBody = std::uint64_t{1} << 20;
  /// Until the first byte of a request; then the connection is closed.
  Duration idleTimeout = std::chrono::seconds(60);
  /// From there to its last byte; then 408. It also bounds a TLS handshake and the sending of a
  /// response. For a streamed body it bounds each read or write.
  Duration transferTimeout = std::chrono::seconds(10);
  /// For a handler, as by `withTimeout`; then 503. It does not cover `Response::stream`.
  Duration handlerTimeout = std::chrono::seconds(60);
};

struct RouteOptions {
  /// Calls the handler as soon as the header has come, to take the body with `Request::read`.
  bool streamBody = false;
  /// In place of the server's.
  std::optional<std::uint64_t> maxBody{};
  std::optional<Duration> handlerTimeout{};
};

struct ProbeOptions {
  /// If set, `/readyz` gives 503 while this returns false.
  std::function<bool()> isReady{};
  /// If set, it returns more lines for `/metrics`, in Prometheus's text format.
  std::function<std::string()> metrics{};
};

/// Chooses a handler by method and path.
///
/// In a pattern such as `/users/{id}/files/{path...}`, `{id}` matches one segment that is not
/// empty, and a last `{path...}` all the rest. Where several match, the first segment in which they
/// differ decides: plain text comes before `{id}`, and that before `{path...}`. A `GET` route also
/// answers `HEAD`. A path that has no route gives 404, and one that lacks the method 405.
class WEFT_API Router {
 public:
  /// Throws `std::invalid_argument` for a bad pattern, an empty handler, or a second route for the
  /// same requests.
  Router& add(std::string_view method, std::string_view pattern, Handler handler,
              RouteOptions options = {});

  Router& get(std::string_view pattern, Handler handler, RouteOptions options = {}) {
    return add("GET", pattern, std::move(handler), options);
  }
  Router& post(std::string_view pattern, Handler handler, RouteOptions options = {}) {
    return add("POST", pattern, std::move(handler), options);
  }
  Router& put(std::string_view pattern, Handler handler, RouteOptions options = {}) {
    return add("PUT", pattern, std::move(handler), options);
  }
  /// For `DELETE`.
  Router& del(std::string_view pattern, Handler handler, RouteOptions options = {}) {
    return add("DELETE", pattern, std::move(handler), options);
  }
  /// For the methods that have no route of their own with this pattern.
  Router& any(std::string_view pattern, Handler handler, RouteOptions options = {}) {
    return add("*", pattern, std::move(handler), options);
  }

  /// Adds `/healthz`, which always gives 200; `/readyz`, which gives 503 while
  /// `LoadSnapshot::overloaded`; and `/metrics`, with `metricsText` and the HTTP servers' figures.
  Router& addProbes(ProbeOptions options = {});

  /// Answers a request on the calling thread, as a server does. It throws only `Cancelled`. Any
  /// threads may call it at once.
  Response handle(Request& request, const Limits& limits = {}) const;

 private:
  struct Route;

  Response dispatch(Request& request, const Limits& limits) const;
  static void admitBody(Request& request, const RouteOptions& options, const Limits& limits);

  std::vector<std::shared_ptr<const Route>> routes_;  // The most specific first.
};

}  // namespace weft::http
