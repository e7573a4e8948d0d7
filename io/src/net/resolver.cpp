#include <netdb.h>

#include <weft/endpoint.hpp>

#include "address_lookup.hpp"
#include "io/src/base/failure.hpp"
#include "io/src/driver/before_start.hpp"
#include "sched/src/process/lifecycle.hpp"

namespace weft {
namespace {

using namespace detail;

class LookupCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "weft.lookup"; }
  [[nodiscard]] std::string message(int value) const override { return gai_strerror(value); }
};

// Never destroyed: an abandoned lookup may end while the process exits.
const std::error_category& lookupCategory() {
  static const auto* const category = new LookupCategory;
  return *category;
}

std::error_code failureOf(const AddressLookup& lookup) {
  if (lookup.result == 0) return {};
  if (lookup.result == EAI_SYSTEM && lookup.error != 0)
    return {lookup.error, std::generic_category()};
  return {lookup.result, lookupCategory()};
}

// Returns false if the deadline passes first.
bool runLookup(const std::shared_ptr<AddressLookup>& lookup, Deadline deadline) {
  if (deadline.never() && lookup->runIfLocal()) return true;
  if (!deadline.never() || !mayWaitWithoutRuntime())
    return BlockingPools::instance().lookups.runOrAbandon(lookup, deadline);
  lookup->run();
  return true;
}

}  // namespace

std::vector<Endpoint> Endpoint::resolve(std::string_view address, Deadline deadline,
                                        std::error_code& error) {
  lifecycle::refuseInForkedChild();
  const HostPort parsed = HostPort::parse(address, error);
  if (error) return {};
  if (const auto numeric = Endpoint::fromNumeric(parsed)) return {*numeric};

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  const auto lookup = std::make_shared<AddressLookup>(parsed.host.c_str(),
                                                      std::to_string(parsed.port).c_str(), &hints);
  try {
    const bool done = runLookup(lookup, deadline);
    error = done ? failureOf(*lookup) : std::make_error_code(std::errc::timed_out);
  } catch (const std::system_error& noThread) {
    error = noThread.code();
  }
  std::vector<Endpoint> addresses;
  for (const addrinfo* entry = error ? nullptr : lookup->found.get(); entry;
       entry = entry->ai_next) {
    addresses.emplace_back(*entry->ai_addr, entry->ai_addrlen);
  }
  return addresses;
}

std::vector<Endpoint> Endpoint::resolve(std::string_view address, Deadline deadline) {
  std::error_code error;
  std::vector<Endpoint> found = resolve(address, deadline, error);
  if (error) fail(error, "look up ", address);
  return found;
}

}  // namespace weft
