#pragma once

#include <span>
#include <weft/weft.hpp>

namespace stress {

/// One seeded run of a scene.
class Play {
 public:
  explicit Play(std::uint64_t seed) : state_(seed) {}

  int below(int limit) { return static_cast<int>(draw() % static_cast<unsigned>(limit)); }
  /// About as long as it takes to park and be woken.
  std::chrono::microseconds moment() { return std::chrono::microseconds(below(1 << below(9))); }
  /// Goes straight on, yields or sleeps.
  void dawdle();
  Play fork() { return Play(draw()); }

 private:
  // SplitMix64. A generator whose output is its state would make each fork a copy of its parent.
  std::uint64_t draw() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

/// Ends the program with a dump unless the invariant holds.
void require(bool holds, const char* invariant);

/// Counts the threads that outlast their scenes.
weft::WaitGroup& stragglers();

struct Scene {
  const char* name;
  void (*run)(Play);
};

std::span<const Scene> coordinationScenes();
std::span<const Scene> taskScenes();
std::span<const Scene> ioScenes();

}  // namespace stress
