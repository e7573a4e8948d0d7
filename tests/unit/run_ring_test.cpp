#include "sched/src/queue/run_ring.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace weft::detail {
namespace {

TEST(RunRing, IsFirstInFirstOutAndBounded) {
  RunRing<int, 4> ring;
  std::array<int, 5> items{};
  for (int& item : items) EXPECT_EQ(ring.push(&item), &item != &items.back());
  std::array<int*, 4> room{};
  ASSERT_EQ(ring.stealHalf(room).size(), 2U);
  EXPECT_EQ(room[0], items.data());
  EXPECT_EQ(room[1], &items[1]);
  EXPECT_EQ(ring.pop(), &items[2]);
  EXPECT_EQ(ring.pop(), &items[3]);
  EXPECT_EQ(ring.pop(), nullptr);
}

TEST(RunRing, GivesEachItemToExactlyOneConsumer) {
  RunRing<int, 8> ring;
  std::vector<int> timesTaken(300'000);
  std::atomic<bool> done = false;
  auto steal = [&] {
    for (std::array<int*, 4> room{}; !done;) {
      for (int* item : ring.stealHalf(room)) ++*item;
    }
  };
  {
    const std::jthread first(steal);
    const std::jthread second(steal);
    for (int& item : timesTaken) {
      while (!ring.push(&item)) {
        if (int* own = ring.pop()) ++*own;
      }
    }
    while (int* own = ring.pop()) ++*own;
    done = true;
  }
  EXPECT_EQ(std::count(timesTaken.begin(), timesTaken.end(), 1), std::ssize(timesTaken));
}

}  // namespace
}  // namespace weft::detail
