#pragma once

#include <random>
#include <span>
#include <weft/weft.hpp>

namespace stress {

/// One seeded run of a scene.
class Play {
 public:
  explicit Play(std::uint64_t seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  /// About as long as it takes to park and be woken.
  std::chrono::microseconds moment() { return std::chrono::microseconds(below(1 << below(9))); }
  /// Goes straight on, yields or sleeps.
  void dawdle();
  Play fork() { return Play(random_()); }

 private:
  std::minstd_rand random_;
};

/// Ends the program with a dump unless the invariant holds.
void require(bool holds, const char* invariant);

struct Scene {
  const char* name;
  void (*run)(Play);
};

std::span<const Scene> coordinationScenes();
std::span<const Scene> taskScenes();
std::span<const Scene> ioScenes();

}  // namespace stress
