#include <netdb.h>

#include <weft/endpoint.hpp>

#include "io/src/base/failure.hpp"
#include "sched/src/scheduler/scheduler.hpp"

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

// getaddrinfo cannot be interrupted, so this holds all that it needs after its caller has left.
struct Lookup final : BlockingJob {
  explicit Lookup(HostPort wanted) : name(std::move(wanted)) {}

  void run() noexcept override try {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = AI_NUMERICSERV;
    addrinfo* first = nullptr;
    const int result =
        getaddrinfo(name.host.c_str(), std::to_string(name.port).c_str(), &hints, &first);
    if (result != 0) {
      error = result == EAI_SYSTEM && errno != 0 ? std::error_code(errno, std::generic_category())
                                                 : std::error_code(result, lookupCategory());
      return;
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
    for (const addrinfo* entry = first; entry; entry = entry->ai_next) {
      addresses.emplace_back(*entry->ai_addr, entry->ai_addrlen);
    }
  } catch (const std::bad_alloc&) {
    error = std::make_error_code(std::errc::not_enough_memory);
  }

  HostPort name;
  std::vector<Endpoint> addresses;
  std::error_code error;
};

}  // namespace

std::vector<Endpoint> Endpoint::resolve(std::string_view address, Deadline deadline,
                                        std::error_code& error) {
  BlockingPool& pool = Scheduler::instance().blockingPool();
  HostPort parsed = HostPort::parse(address, error);
  if (error) return {};
  if (const auto numeric = Endpoint::fromNumeric(parsed)) return {*numeric};

  const auto lookup = std::make_shared<Lookup>(std::move(parsed));
  try {
    const bool done = pool.runOrAbandon(lookup, deadline);
    error = done ? lookup->error : std::make_error_code(std::errc::timed_out);
  } catch (const std::system_error& noThread) {
    error = noThread.code();
  }
  return error ? std::vector<Endpoint>() : lookup->addresses;
}

std::vector<Endpoint> Endpoint::resolve(std::string_view address, Deadline deadline) {
  std::error_code error;
  std::vector<Endpoint> found = resolve(address, deadline, error);
  if (error) fail(error, "look up ", address);
  return found;
}

}  // namespace weft
