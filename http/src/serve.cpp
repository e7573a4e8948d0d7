#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>
#include <weft/http/server.hpp>
#include <weft/signal_set.hpp>

namespace weft::http {
namespace {

// Half a megabyte of the kernel's memory.
constexpr rlim_t maxReservedDescriptors = 65'536;

// In a process with several threads, the call that makes the kernel's table of descriptors grow
// waits for an RCU grace period. In a burst of clients, that would block a carrier at each
// doubling.
void growDescriptorTable(rlim_t size) noexcept {
  const int any = open("/", O_PATH | O_CLOEXEC);
  if (any < 0) return;
  if (const int last = fcntl(any, F_DUPFD_CLOEXEC, static_cast<int>(size - 1)); last >= 0)
    close(last);
  close(any);
}

void makeRoomForDescriptors() noexcept {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  growDescriptorTable(std::min(limit.rlim_cur, maxReservedDescriptors));
}

}  // namespace

bool serve(Router router, const ServerOptions& options) {
  makeRoomForDescriptors();
  std::optional<SignalSet> signals(std::in_place, std::initializer_list<int>{SIGTERM, SIGINT});
  Server server(std::move(router), options);
  std::printf("listening on %s\n", server.url().c_str());
  std::fflush(stdout);
  signals->wait();
  signals.reset();
  return server.stop();
}

}  // namespace weft::http
