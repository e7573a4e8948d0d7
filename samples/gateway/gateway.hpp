#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <weft/http/request.hpp>
#include <weft/rate_limiter.hpp>
#include <weft/scheduled_executor.hpp>

#include "backend.hpp"

namespace gateway {

/// Chooses a backend for each request, and decides what a failure leads to. Any threads may call
/// it.
class Gateway {
 public:
  /// Starts the health checks. The options must outlive it.
  explicit Gateway(const Options& options);
  ~Gateway() { checks_.shutdownNow(); }

  weft::http::Response handle(weft::http::Request& request);
  [[nodiscard]] bool hasHealthyBackend() const noexcept;
  /// In Prometheus's text format.
  [[nodiscard]] std::string metrics() const;

 private:
  enum class Failure : std::uint8_t { noBackend, queueFull, beforeSending, afterSending };

  Backend* nextBackend(const std::vector<Backend*>& avoided) noexcept;
  std::variant<weft::http::Response, Failure> attempt(Backend& backend,
                                                      weft::http::Request& request,
                                                      weft::Deadline deadline) const;

  const Options& options_;
  std::optional<weft::RateLimiter> limiter_;
  std::deque<Backend> backends_;
  // The threads that forward requests add to these.
  std::atomic<std::size_t> turn_{0};
  std::atomic<std::uint64_t> retries_{0};
  std::atomic<std::uint64_t> rateLimited_{0};
  weft::ScheduledExecutor checks_;
};

}  // namespace gateway
