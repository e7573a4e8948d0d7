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
struct AddressLookup final : BlockingJob {
  /// Each argument may be null, as for `getaddrinfo`.
  AddressLookup(const char* host, const char* service, const addrinfo* hints) {
    if (host) host_ = host;
    if (service) service_ = service;
    if (hints) hints_ = *hints;
  }

  void run() noexcept override {
    addrinfo* first = nullptr;
    result = getaddrinfo(host_ ? host_->c_str() : nullptr, service_ ? service_->c_str() : nullptr,
                         hints_ ? &*hints_ : nullptr, &first);
    error = errno;
    if (result == 0) found.reset(first);
  }

  int result = 0;
  int error = 0;  ///< The cause of `EAI_SYSTEM`.
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{nullptr, freeaddrinfo};

 private:
  std::optional<std::string> host_;
  std::optional<std::string> service_;
  std::optional<addrinfo> hints_;
};

}  // namespace weft::detail
