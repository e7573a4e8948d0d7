// Usage: stress SECONDS [SEED]
// Plays random scenes on many threads at once. The seed fixes each thread's scenes and their
// choices, and the kernel's scheduling does the rest.

#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cstring>
#include <filesystem>
#include <functional>
#include <iostream>
#include <random>
#include <thread>

#include "scenes.hpp"
#include "sched/src/base/kernel.hpp"
#include "support/process_status.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

constexpr std::size_t players = 12;
constexpr auto longestScene = 60s;

// A sanitizer's quarantine and shadow take minutes to fill.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr auto shortestForMemory = 10min;
#else
constexpr auto shortestForMemory = 0min;
#endif

std::uint64_t seed = 0;

struct Player {
  std::atomic<const char*> scene = "none";
  std::atomic<Steady::time_point> began = Steady::now();
  std::atomic<std::uint64_t> played = 0;
};

void playUntil(Steady::time_point end, Play play, Player& player) {
  std::vector<Scene> scenes;
  for (const auto some : {coordinationScenes(), taskScenes(), ioScenes()})
    scenes.insert(scenes.end(), some.begin(), some.end());
  for (; (player.began = Steady::now()) < end; ++player.played) {
    const Scene& scene = scenes[play.below(static_cast<int>(scenes.size()))];
    player.scene = scene.name;
    weft::async(scene.name, [&] { scene.run(play.fork()); }).get();
    if (play.below(200) == 0)
      weft::this_thread::sleepFor(20ms);  // So that carriers also fall idle.
  }
  player.began = Steady::time_point::max();
}

struct Usage {
  long kilobytes = weft::test::statusField("VmRSS:");
  std::ptrdiff_t descriptors =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
};

Usage playFor(Steady::duration length, Play play) {
  std::array<Player, players> all;
  weft::Latch done(players);
  for (Player& player : all) {
    weft::startVirtual("player", [&, own = play.fork(), end = Steady::now() + length] {
      playUntil(end, own, player);
      done.countDown();
    });
  }
  while (!done.waitFor(1s)) {
    for (const Player& player : all)
      require(player.began.load() > Steady::now() - longestScene, player.scene);
  }
  require(stragglers().waitFor(longestScene), "threads that outlast their scenes end");
  std::uint64_t played = 0;
  for (const Player& player : all) played += player.played;
  const Usage usage;
  std::cout << played << " scenes, " << usage.kilobytes << " KiB, " << usage.descriptors
            << " descriptors, " << weft::runtimeStats().preemptions << " preemptions" << std::endl;
  return usage;
}

// A stall report that is still under way holds descriptors and memory, so this waits for its end.
void requireFlat(const std::function<bool(const Usage&)>& isFlat, const char* invariant) {
  for (const auto end = Steady::now() + longestScene; !isFlat(Usage());) {
    require(Steady::now() < end, invariant);
    weft::this_thread::sleepFor(10ms);
  }
}

std::uint64_t numberFrom(const char* text) {
  std::uint64_t number = 0;
  const char* end = text + std::strlen(text);
  if (const auto parsed = std::from_chars(text, end, number);
      parsed.ec != std::errc() || parsed.ptr != end) {
    throw std::invalid_argument(std::string(text) + " is not a whole number");
  }
  return number;
}

}  // namespace

void Play::dawdle() {
  const int choice = below(4);
  if (choice == 1) weft::this_thread::sleepFor(moment());
  if (choice > 1) weft::this_thread::yield();
}

weft::WaitGroup& stragglers() {
  static weft::WaitGroup group;
  return group;
}

void require(bool holds, const char* invariant) {
  if (holds) return;
  std::cerr << "seed " << seed << ", failed or hung: " << invariant << '\n' << weft::threadDump();
  std::abort();
}

}  // namespace stress

// It runs inside the runtime, so it keeps no state and calls no hook.
extern "C" [[gnu::visibility("default")]] void weftAtRaceWindow() noexcept {
  using namespace weft::detail;
  const auto draw = static_cast<std::uint64_t>(RealClock::now().time_since_epoch().count()) *
                        0x9E3779B97F4A7C15 >>
                    52;
  const timespec nap{0, 50'000};
  if (draw == 0) systemCall(SYS_nanosleep, &nap, nullptr);
  if (draw < 16) systemCall(SYS_sched_yield);
  for (std::uint64_t spins = draw < 256 ? draw : 0; spins > 0; --spins) relaxCpu();
}

int main(int argc, char** argv) try {
  using namespace stress;
  if (argc < 2 || argc > 3) throw std::invalid_argument("usage: stress SECONDS [SEED]");
  const std::chrono::milliseconds length = std::chrono::seconds(numberFrom(argv[1]));
  seed = argc == 3 ? numberFrom(argv[2]) : std::random_device()();
  std::cout << "seed " << seed << std::endl;
  weft::configure({.maxRunning = 4});
  weft::setStallHandler([](const weft::Stall&) {});  // A loaded machine has them.
  weft::setErrorHandler([](std::string_view name, const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const std::range_error&) {
      // A second failure in a tree.
    } catch (const std::exception& unplanned) {
      require(false, (std::string(name) + ": " + unplanned.what()).c_str());
    }
  });

  weft::async([] {
    return weft::threadDump();
  }).get();  // So that its symbols are part of the first figure.
  Play play(seed);
  const Usage warm = playFor(length / 4, play.fork());
  for (int quarter = 1; quarter < 4; ++quarter) {
    playFor(length / 4, play.fork());
    requireFlat([&](const Usage& now) { return now.descriptors <= warm.descriptors + 2; },
                "descriptors stay flat");
    if (length < shortestForMemory) continue;
    requireFlat([&](const Usage& now) { return now.kilobytes < warm.kilobytes * 5 / 4 + 65'536; },
                "memory stays flat");
  }
  std::cout << "[       OK ] Stress (" << length.count() << " ms)\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
