// Descriptors that move from one carrier's epoll set to another's.

#include <fstream>
#include <set>
#include <sstream>

#include "support/descriptors.hpp"
#include "support/loopback.hpp"
#include "support/migration.hpp"

namespace weft::test {
namespace {

using PollerMoves = Migration;

constexpr int waitsToFollow = 100;

void onEachCarrier(const std::function<void(std::size_t)>& body) {
  for (const VirtualThread& thread : startOnEachCarrier("pinned", body)) thread.join();
}

// The numbers of the epoll sets that the socket is in.
Strings setsOf(int socket) {
  struct stat status {};
  checked(fstat(socket, &status));
  std::ostringstream inode;
  inode << "ino:" << std::hex << status.st_ino;
  Strings sets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    std::ifstream info(entry.path());
    for (std::string word; info >> word;) {
      if (word == inode.str()) sets.push_back(entry.path().filename());
    }
  }
  return sets;
}

Strings setsOf(const Stream& stream) { return setsOf(stream.nativeHandle()); }

void drawToThisCarrier(Stream& stream) {
  for (int wait = 0; wait < waitsToFollow; ++wait)
    EXPECT_EQ(codeOf([&] { readSome(stream, 0s); }), std::errc::timed_out);
}

TEST_F(PollerMoves, FollowTheThreadThatWaits) {
  Connection pair;
  Mutex turn;
  std::set<Strings> places;
  onEachCarrier([&](std::size_t) {
    const std::lock_guard mine(turn);
    drawToThisCarrier(pair.far);
    const Strings sets = setsOf(pair.far);
    EXPECT_EQ(sets.size(), 1U);
    places.insert(sets);
  });
  EXPECT_EQ(places.size(), runtimeStats().carriers);
}

// The new carrier never goes idle, so it finds the event only if it knows that someone waits.
TEST_F(PollerMoves, TakeAlongThoseWhoWaitAlready) {
  const Ends ends = unixEnds();
  Mutex turn;
  std::set<Strings> places;
  onEachCarrier([&](std::size_t) {
    const std::lock_guard mine(turn);
    std::atomic<bool> woken = false;
    const auto earlier = startVirtual([&] {
      waitReadable(ends.near);
      woken = true;
    });
    awaitParked(earlier);
    for (int wait = 0; wait < waitsToFollow; ++wait)
      EXPECT_EQ(codeOf([&] { waitReadable(ends.near, 100us); }), std::errc::timed_out);
    places.insert(setsOf(ends.near));

    put(ends.far, "x");
    while (!woken) this_thread::yield();
    earlier.join();
    EXPECT_EQ(take(ends.near, 1), "x");
  });
  EXPECT_EQ(places.size(), runtimeStats().carriers);
}

// The carriers take turns at the socket, and every third wait is that of a program which polls it.
TEST_F(PollerMoves, LoseNoEvent) {
  const int turns = std::max(rounds(40) / static_cast<int>(runtimeStats().carriers), 1);
  Connection pair;
  Mutex turn;
  const std::jthread echo([&] {
    for (std::string text; !(text = readSome(pair.near)).empty();) pair.near.writeAll(text);
  });
  onEachCarrier([&](std::size_t carrier) {
    const std::string message(1, static_cast<char>('a' + carrier));
    for (int i = 0; i < turns; ++i) {
      this_thread::yield();
      const std::lock_guard mine(turn);
      for (int wait = 0; wait < 2 * waitsToFollow; ++wait) {
        pair.far.writeAll(message);
        if (wait % 3 == i % 3) waitReadable(pair.far.nativeHandle());
        EXPECT_EQ(readSome(pair.far), message);
      }
    }
  });
  pair.far.close();
}

}  // namespace
}  // namespace weft::test
