// A virtual thread for each request, from the socket to the database and back. The only number
// to choose is how many connections the database should have.

#include <iostream>
#include <weft/error_handler.hpp>
#include <weft/http/server.hpp>
#include <weft/virtual_thread.hpp>

#include "handlers.hpp"
#include "options.hpp"

namespace {

// A connection may fail after its request has gone. The store logs an outage once, so those
// failures need no line each.
void logFailure(std::string_view thread, const std::exception_ptr& error) try {
  std::rethrow_exception(error);
} catch (const rest::Unavailable&) {
} catch (const std::exception& failure) {
  std::cerr << std::string(thread) + " failed: " + failure.what() + '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const auto parsed = rest::parseOptions(argc, argv);
  const auto* options = std::get_if<rest::Options>(&parsed);
  if (!options) return static_cast<int>(std::get<samples::ExitStatus>(parsed));

  weft::setErrorHandler(logFailure);
  // On a virtual thread, where a time limit reaches into libpq.
  const auto store =
      weft::async([&] { return std::make_unique<rest::ItemStore>(options->store); }).get();
  weft::http::serve(rest::routesFor(*store).addProbes(), options->server);
} catch (const std::exception& error) {
  std::cerr << "rest-service: " << error.what() << '\n';
  return static_cast<int>(samples::ExitStatus::failure);
}
