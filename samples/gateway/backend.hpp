#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <system_error>
#include <weft/resource_pool.hpp>

#include "options.hpp"
#include "upstream.hpp"

namespace gateway {

/// A borrowed connection, which goes back to its pool only if its response has been read whole.
class Loan {
 public:
  explicit Loan(weft::Lease<Upstream> lease) noexcept : lease_(std::move(lease)) {}
  Loan(Loan&&) noexcept = default;
  ~Loan() {
    if (lease_ && !lease_->isAtEnd()) lease_.discard();
  }

  Upstream* operator->() const noexcept { return &*lease_; }

 private:
  weft::Lease<Upstream> lease_;
};

/// What a failure to connect throws.
class Unreachable : public std::system_error {
 public:
  explicit Unreachable(const std::system_error& cause) : system_error(cause) {}
};

/// One server behind the gateway: its connections and its health. Any threads may call it.
class Backend {
 public:
  Backend(std::string address, const Options& options);

  [[nodiscard]] const std::string& address() const noexcept { return address_; }
  /// It is up until a check or an attempt to connect fails, and then down until a check passes.
  [[nodiscard]] bool isUp() const noexcept { return up_.load(); }

  /// Parks until it has a connection. Throws `weft::Rejected` if too many wait, and
  /// `std::system_error`.
  Loan borrow(weft::Deadline deadline) { return Loan(pool_.acquire(deadline)); }
  void checkHealth();

  [[nodiscard]] weft::ResourcePoolStats connections() const noexcept { return pool_.stats(); }

  // For metrics. The threads that forward requests add to them.
  std::atomic<std::uint64_t> requests{0};
  std::atomic<std::uint64_t> failures{0};

 private:
  Upstream connect();
  void markDown(const std::system_error& error);
  void markDown(const std::string& reason);

  std::string address_;
  const Options& options_;
  std::atomic<bool> up_{true};  // Written by the checks, and by whoever fails to connect.
  weft::ResourcePool<Upstream> pool_;
};

}  // namespace gateway
