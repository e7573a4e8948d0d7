#include "round.hpp"

#include <weft/weft.hpp>

namespace health {
namespace {

Probe probe(const std::string& target, std::chrono::nanoseconds timeout) {
  Probe result;
  const auto began = weft::Clock::now();
  const auto connection = weft::TcpStream::connect(target, timeout, result.error);
  result.took = weft::Clock::now() - began;
  return result;
}

}  // namespace

Round probeAll(const std::vector<std::string>& targets, std::chrono::nanoseconds timeout) {
  Round round{.began = weft::Clock::now(), .probes = {}};
  auto pool = weft::newVirtualThreadPool({.name = "probe"});
  std::vector<weft::Future<Probe>> pending;
  pending.reserve(targets.size());
  for (const std::string& target : targets) {
    pending.push_back(pool.submit([&target, timeout] { return probe(target, timeout); }));
  }
  for (auto& future : pending) round.probes.push_back(future.get());
  round.took = weft::Clock::now() - round.began;
  return round;
}

}  // namespace health
