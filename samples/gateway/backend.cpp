#include "backend.hpp"

#include <exception>
#include <iostream>

namespace gateway {
namespace {

// Less than that of most servers, so that one seldom closes a connection just as it is used.
constexpr std::chrono::seconds upstreamIdleTimeout{4};

}  // namespace

Backend::Backend(std::string address, const Options& options)
    : address_(std::move(address)),
      options_(options),
      pool_(
          {.size = options.connections,
           .maxWaiting = options.queue,
           .idleTimeout = upstreamIdleTimeout,
           .makeTimeout = std::chrono::nanoseconds::max()},
          [this] { return connect(); }, &Upstream::isReusable) {}

Upstream Backend::connect() try {
  return {address_, options_.connectTimeout};
} catch (const std::system_error& error) {
  markDown(error);
  throw Unreachable(error);
}

// On a connection of its own, so that a busy backend's check does not wait behind its requests.
void Backend::checkHealth() try {
  const weft::Deadline deadline = options_.healthTimeout;
  Upstream upstream(address_, deadline);
  upstream.send("GET " + options_.healthPath + " HTTP/1.1\r\nHost: " + address_ +
                    "\r\nConnection: close\r\n\r\n",
                {}, deadline);
  const auto status = static_cast<unsigned>(upstream.readHeader(false, deadline).status);
  if (status / 100 != 2) return markDown(options_.healthPath + " gave " + std::to_string(status));
  if (!up_.exchange(true)) std::cerr << address_ + " is up\n";
} catch (const std::system_error& error) {
  markDown(error);
}

void Backend::markDown(const std::system_error& error) {
  const bool isOwnFault = error.code() == std::errc::too_many_files_open ||
                          error.code() == std::errc::too_many_files_open_in_system;
  if (!isOwnFault) markDown(error.what());
}

// A backend that has frozen frees no connection, so the requests that wait for one must be sent
// away. One that chose this backend just before it went down leaves with the next failed check.
void Backend::markDown(const std::string& reason) {
  if (up_.exchange(false)) std::cerr << address_ + " is down: " + reason + '\n';
  pool_.failWaiting(std::make_exception_ptr(
      std::system_error(std::make_error_code(std::errc::host_unreachable), reason)));
}

}  // namespace gateway
