#include <weft/http/router.hpp>
#include <weft/load.hpp>
#include <weft/runtime_stats.hpp>

#include "figures.hpp"

namespace weft::http {
namespace {

std::string serverMetrics() {
  const detail::HttpFigures& figures = detail::httpFigures;
  std::string lines =
      "# HELP weft_http_connections Open connections, idle or not.\n"
      "# TYPE weft_http_connections gauge\n"
      "weft_http_connections ";
  lines += std::to_string(figures.connections.load(std::memory_order_relaxed));
  lines +=
      "\n# HELP weft_http_responses_total Responses, by the class of their status.\n"
      "# TYPE weft_http_responses_total counter\n";
  unsigned statusClass = detail::HttpFigures::firstClass;
  for (const auto& count : figures.responses) {
    lines += "weft_http_responses_total{status=\"" + std::to_string(statusClass++) + "xx\"} " +
             std::to_string(count.load(std::memory_order_relaxed)) + '\n';
  }
  return lines;
}

}  // namespace

Router& Router::addProbes(ProbeOptions options) {
  get("/healthz", [](Request&) { return text("ok\n"); });
  get("/readyz", [isReady = std::move(options.isReady)](Request&) {
    if (loadSnapshot().overloaded) return unavailable("overloaded", {});
    return !isReady || isReady() ? text("ready\n") : unavailable("not ready", {});
  });
  return get("/metrics", [more = std::move(options.metrics)](Request&) {
    std::string lines = metricsText() + serverMetrics() + (more ? more() : "");
    if (!lines.ends_with('\n')) lines += '\n';  // The format requires it.
    return Response{.headers = {{"Content-Type", "text/plain; version=0.0.4"}},
                    .body = std::move(lines)};
  });
}

}  // namespace weft::http
