// A lookup cannot be interrupted. So its job has copies of all that it needs, and a cancelled
// caller leaves it to end by itself on a pool thread.

#include <arpa/inet.h>

#include <cstring>
#include <string>
#include <vector>

#include "hooks/src/base/hook.hpp"
#include "hooks/src/base/interruption.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

struct NameLookup final : BlockingJob {
  NameLookup(const sockaddr* wanted, socklen_t length, socklen_t hostRoom, socklen_t serviceRoom,
             int options)
      : size(std::min<socklen_t>(length, sizeof address)),
        host(std::min<socklen_t>(hostRoom, NI_MAXHOST)),
        service(std::min<socklen_t>(serviceRoom, NI_MAXHOST)),
        flags(options) {
    std::memcpy(&address, wanted, size);
  }

  void run() noexcept override {
    result = libc().getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(),
                                static_cast<socklen_t>(host.size()), service.data(),
                                static_cast<socklen_t>(service.size()), flags);
    error = errno;
  }

  sockaddr_storage address{};
  socklen_t size;
  std::vector<char> host;
  std::vector<char> service;
  int flags;
  int result = 0;
  int error = 0;
};

int failWith(int error) noexcept {
  errno = error;
  return EAI_SYSTEM;
}

long runOnPool(const std::shared_ptr<BlockingJob>& lookup, Deadline deadline) noexcept try {
  return BlockingPools::instance().lookups.runOrAbandon(lookup, deadline) ? 0 : -ETIMEDOUT;
} catch (const Cancelled&) {
  return -ECANCELED;
} catch (const std::exception&) {
  const NoParking libcHoldsLocks;
  lookup->run();  // No thread could be started.
  return 0;
}

template <class Lookup>
int resultOf(const Lookup& lookup) noexcept {
  return lookup.result == EAI_SYSTEM ? failWith(lookup.error) : lookup.result;
}

template <class Lookup>
int perform(const std::shared_ptr<Lookup>& lookup) noexcept {
  const long waited = waitWithGrace({}, [&](Deadline end) { return runOnPool(lookup, end); });
  if (waited == -ECANCELED) {
    errno = static_cast<int>(-interrupt());
    return errno == ETIMEDOUT ? EAI_AGAIN : EAI_SYSTEM;  // As when no name server answers.
  }
  return resultOf(*lookup);
}

bool needsNoLookup(const char* host, const char* service, const addrinfo* hints) noexcept {
  const int flags = hints ? hints->ai_flags : 0;
  in6_addr parsed{};
  return (!host || (flags & AI_NUMERICHOST) || inet_pton(AF_INET, host, &parsed) == 1 ||
          inet_pton(AF_INET6, host, &parsed) == 1) &&
         (!service || (flags & AI_NUMERICSERV) || service[std::strspn(service, "0123456789")] == 0);
}

}  // namespace

WEFT_HOOK int getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                          addrinfo** found) try {
  if (!mayPark(WEFT_CALLER) || needsNoLookup(host, service, hints)) {
    return libc().getaddrinfo(host, service, hints, found);
  }
  allowReconnecting();
  const auto lookup = std::make_shared<AddressLookup>(host, service, hints);
  const int result = lookup->runIfLocal() ? resultOf(*lookup) : perform(lookup);
  if (result == 0) *found = lookup->found.release();
  return result;
} catch (const std::bad_alloc&) {
  return EAI_MEMORY;
}

WEFT_HOOK int getnameinfo(const sockaddr* address, socklen_t size, char* host, socklen_t hostRoom,
                          char* service, socklen_t serviceRoom, int flags) try {
  const bool wantsHost = host && hostRoom > 0;
  const bool wantsService = service && serviceRoom > 0;
  const bool looksUp =
      (wantsHost && !(flags & NI_NUMERICHOST)) || (wantsService && !(flags & NI_NUMERICSERV));
  if (!mayPark(WEFT_CALLER) || !looksUp || !address) {
    return libc().getnameinfo(address, size, host, hostRoom, service, serviceRoom, flags);
  }
  const auto lookup = std::make_shared<NameLookup>(address, size, wantsHost ? hostRoom : 0,
                                                   wantsService ? serviceRoom : 0, flags);
  const int result = perform(lookup);
  if (result != 0) return result;
  if (wantsHost) std::memcpy(host, lookup->host.data(), std::strlen(lookup->host.data()) + 1);
  if (wantsService) {
    std::memcpy(service, lookup->service.data(), std::strlen(lookup->service.data()) + 1);
  }
  return 0;
} catch (const std::bad_alloc&) {
  return EAI_MEMORY;
}

}  // namespace weft::hooks
