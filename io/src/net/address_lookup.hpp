#pragma once

#include <netdb.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <string>

#include "sched/src/blocking/blocking_pool.hpp"

namespace weft::detail {

/// One call of `getaddrinfo`, for the pool of lookups. The call cannot be interrupted, so the job
/// has copies of its arguments, and a cancelled caller can leave it to end by itself.
struct WEFT_FOR_HOOKS AddressLookup final : BlockingJob {
  /// Each argument may be null, as for `getaddrinfo`.
  AddressLookup(const char* host, const char* service, const addrinfo* hints);

  void run() noexcept override;

  /// The trip to a pool thread takes several times as long as a lookup in the hosts file. So this
  /// makes the call on the calling thread, if the same question has just been answered with a
  /// loopback address and without any wait, and the caller has no time limit. Returns whether it
  /// has.
  [[nodiscard]] bool runIfLocal() noexcept;

  int result = 0;
  int error = 0;  ///< The cause of `EAI_SYSTEM`.
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{nullptr, freeaddrinfo};

 private:
  [[nodiscard]] std::size_t question() const noexcept;
  void ask() noexcept;

  std::optional<std::string> host_;
  std::optional<std::string> service_;
  std::optional<addrinfo> hints_;
};

}  // namespace weft::detail
