#include "address_lookup.hpp"

#include <netinet/in.h>
#include <sys/resource.h>

#include <array>
#include <atomic>

#include "sched/src/base/kernel.hpp"
#include "sched/src/fiber/dispatch.hpp"
#include "sched/src/scheduler/scheduler.hpp"

namespace weft::detail {
namespace {

// Long enough that a busy caller's trips to the pool cost it nothing. If the machine's files change
// so that the name goes to a server, a lookup that begins within this time waits on its carrier.
constexpr std::chrono::milliseconds localNameLifetime{10};

// Any thread writes these. A reader may pair one name with the time of the next, and both are
// local.
struct LocalName {
  std::atomic<std::size_t> question;
  std::atomic<RealTime> until;
};

constinit std::array<LocalName, 64> localNames{};

long countSwitchesOfOsThread() noexcept {
  rusage usage{};
  systemCall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

bool isLoopback(const addrinfo& entry) noexcept {
  if (entry.ai_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(entry.ai_addr)->sin6_addr);
  const in_addr_t address = reinterpret_cast<const sockaddr_in*>(entry.ai_addr)->sin_addr.s_addr;
  return entry.ai_family == AF_INET && ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace

AddressLookup::AddressLookup(const char* host, const char* service, const addrinfo* hints) {
  if (host) host_ = host;
  if (service) service_ = service;
  if (hints) hints_ = *hints;
}

// A name may be in the hosts file for one family, and go to a server for the other.
std::size_t AddressLookup::question() const noexcept {
  constexpr std::size_t prime = 1'000'003;
  const std::hash<std::optional<std::string>> hash;
  const std::size_t names = hash(host_) * prime + hash(service_);
  return hints_ ? (names * prime + hints_->ai_family + 1) * prime + hints_->ai_flags : names;
}

void AddressLookup::ask() noexcept {
  addrinfo* first = nullptr;
  result = getaddrinfo(host_ ? host_->c_str() : nullptr, service_ ? service_->c_str() : nullptr,
                       hints_ ? &*hints_ : nullptr, &first);
  error = errno;
  if (result == 0) found.reset(first);
}

void AddressLookup::run() noexcept {
  const long switchesBefore = countSwitchesOfOsThread();
  ask();
  if (!found || !isLoopback(*found) || countSwitchesOfOsThread() != switchesBefore) return;
  const std::size_t asked = question();
  LocalName& slot = localNames[asked % localNames.size()];
  slot.question.store(asked);
  slot.until.store(RealClock::now() + localNameLifetime);
}

bool AddressLookup::runIfLocal() noexcept {
  const std::size_t asked = question();
  const LocalName& slot = localNames[asked % localNames.size()];
  const Parker& self = Parker::current();
  const Scheduler* scheduler = Scheduler::ifStarted();
  // Under the test clock, the order of the threads must not depend on real time.
  if (!scheduler || scheduler->hasPolicy() || self.mustStop() ||
      self.cancelState().hasTimeLimit() || slot.question.load() != asked ||
      RealClock::now() >= slot.until.load()) {
    return false;
  }
  runOnSystemStack([this] { ask(); });
  yieldIfSliceExpired();  // A loop of these spends its time where it cannot be preempted.
  return true;
}

}  // namespace weft::detail
