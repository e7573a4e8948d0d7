// A virtual thread for each connection, from the socket to the database and back. The only number
// to choose is how many connections the database should have.

#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <weft/weft.hpp>

#include "server.hpp"

namespace rest {
namespace {

void raiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void serve(const Options& options) {
  raiseDescriptorLimit();
  const auto server = weft::async([&] { return std::make_unique<Server>(options); }).get();
  std::optional<weft::SignalSet> stop(std::in_place, std::initializer_list<int>{SIGTERM, SIGINT});
  std::cout << "listening on " << server->url() << std::endl;
  auto running = weft::async("acceptor", [&] { server->run(); });
  stop->wait();
  stop.reset();  // A second signal ends the process at once.
  running.cancel();
  running.get();
}

}  // namespace
}  // namespace rest

int main(int argc, char** argv) try {
  const auto parsed = rest::parseOptions(argc, argv);
  const auto* options = std::get_if<rest::Options>(&parsed);
  if (options) rest::serve(*options);
  return static_cast<int>(options ? rest::ExitStatus::success : std::get<rest::ExitStatus>(parsed));
} catch (const std::exception& error) {
  std::cerr << "rest-service: " << error.what() << '\n';
  return static_cast<int>(rest::ExitStatus::failure);
}
