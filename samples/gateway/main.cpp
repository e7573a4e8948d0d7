// A reverse proxy in plain blocking code. Each request in flight is a virtual thread.

#include <iostream>
#include <weft/configure.hpp>
#include <weft/error_handler.hpp>
#include <weft/http.hpp>

#include "gateway.hpp"
#include "options.hpp"

namespace {

// Nothing here recurses, and small stacks share page tables: that saves 2 KB for each request.
constexpr std::size_t stackSize = 128 << 10;

// An attempt to connect may fail after its request has moved on. The backend has logged that.
void logUnlessUnreachable(std::string_view thread, const std::exception_ptr& error) try {
  std::rethrow_exception(error);
} catch (const gateway::Unreachable&) {
} catch (const std::exception& failure) {
  std::cerr << std::string(thread).append(": ").append(failure.what()).append("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const auto parsed = gateway::parseOptions(argc, argv);
  const auto* options = std::get_if<gateway::Options>(&parsed);
  if (!options) return static_cast<int>(std::get<samples::ExitStatus>(parsed));

  // Every wait here parks, so a spare carrier could only stand in for a brief page fault.
  weft::configure({.stackSize = stackSize, .maxSpareCarriers = 0});
  weft::setErrorHandler(logUnlessUnreachable);
  gateway::Gateway proxy(*options);
  weft::http::Router routes;
  routes.addProbes({.isReady = [&] { return proxy.hasHealthyBackend(); },
                    .metrics = [&] { return proxy.metrics(); }});
  routes.any("/{path...}", [&](weft::http::Request& request) { return proxy.handle(request); });
  if (!weft::http::serve(routes, options->server)) {
    throw std::runtime_error("requests were still in flight at the end of --stop-timeout");
  }
} catch (const std::exception& error) {
  std::cerr << "gateway: " << error.what() << '\n';
  return static_cast<int>(samples::ExitStatus::failure);
}
