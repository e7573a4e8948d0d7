#include <sys/select.h>

#include <deque>
#include <random>

#include "support/harness.hpp"

namespace weft::test {
namespace {

constexpr auto ignore = [](auto&&...) {};

TEST(ChannelRange, RunsUntilClosedAndDrained) {
  Channel<std::unique_ptr<int>> channel(2);
  const auto sender = startVirtual([&] {
    for (int i = 0; i < 5; ++i) channel.send(std::make_unique<int>(i));
    channel.close();
  });
  Ints received;
  for (const auto& item : channel) {
    received.push_back(*item);
    if (*item == 1) break;  // Takes nothing ahead.
  }
  for (const auto& item : channel) received.push_back(*item);
  sender.join();
  EXPECT_EQ(received, (Ints{0, 1, 2, 3, 4}));
}

TEST(Select, DoesOneCaseAndLeavesTheOthers) {
  simulated([] {
    Channel<int> numbers(0);
    Channel<std::unique_ptr<int>> boxes(0);
    auto box = std::make_unique<int>(7);
    std::optional<int> number;
    auto once = [&] {
      return select(onReceive(numbers, [&](std::optional<int> item) { number = item; }),
                    onSend(boxes, std::move(box), [](bool sent) { EXPECT_TRUE(sent); }),
                    onTimeout(5s, ignore), onTimeout(3s, ignore));
    };
    const auto start = Clock::now();
    EXPECT_EQ(once(), 3U);
    EXPECT_EQ(Clock::now() - start, 3s);

    startVirtual([&] { numbers.send(1); });
    EXPECT_EQ(once(), 0U);
    EXPECT_EQ(number, 1);
    EXPECT_NE(box, nullptr);

    auto receiver = async([&] { return **boxes.receive(); });
    EXPECT_EQ(once(), 1U);
    EXPECT_EQ(receiver.get(), 7);
  });
}

TEST(Select, AZeroTimeoutIsTheDefaultCase) {
  Channel<int> channel(1);
  const int item = 1;
  EXPECT_EQ(select(onTimeout(0s, ignore), onSend(channel, item, ignore)), 1U);
  EXPECT_EQ(select(onTimeout(0s, ignore), onSend(channel, item, ignore)), 0U);
  EXPECT_EQ(select(onTimeout(0s, ignore)), 0U);
}

TEST(Select, SeesACloseAndIsCancellable) {
  simulated([] {
    Channel<int> channel(0);
    auto both = [&] { select(onSend(channel, 1, ignore), onReceive(channel, ignore)); };
    EXPECT_THROW(withTimeout(1s, both), TimedOut) << "it must not meet itself";
    startVirtual([&] { channel.close(); });
    select(onReceive(channel, [](std::optional<int> item) { EXPECT_FALSE(item); }));
    select(onSend(channel, 1, [](bool sent) { EXPECT_FALSE(sent); }));
  });
}

TEST(Select, ChoosesEvenlyAmongReadyCases) {
  Channel<int> idle(0);
  Channel<int> ready(0);
  ready.close();
  std::array<int, 4> chosen{};
  for (int i = 0; i < 2000; ++i) {
    ++chosen.at(select(onReceive(idle, ignore), onReceive(idle, ignore), onReceive(ready, ignore),
                       onReceive(ready, ignore)));
  }
  EXPECT_NEAR(chosen[2], 1000, 150);
  EXPECT_EQ(chosen[2] + chosen[3], 2000);
}

// Senders and receivers use plain calls, selects, short timeouts and time limits at random.
class Traffic {
 public:
  static constexpr int senders = 4;
  static constexpr int each = rounds(1000);

  explicit Traffic(int seed) {
    std::minstd_rand random(seed + 1);
    for (int i = 0; i < 3; ++i) channels_.emplace_back(random() % 3);
  }

  void send(int sender, std::minstd_rand random) {
    for (int item = sender * each; item < (sender + 1) * each;) {
      auto sent = [&](bool ok) { item += ok ? 1 : 0; };
      step(
          random, [&] { sent(any(random).send(item)); },
          [&](Deadline deadline) {
            select(onSend(any(random), item, sent), onSend(any(random), item, sent),
                   onTimeout(deadline, ignore));
          });
    }
  }

  void receive(std::minstd_rand random) {
    auto note = [&](std::optional<int> item) {
      ++seen_[item.value()];
      ++total_;
    };
    while (total_ < senders * each) {
      step(
          random, [&] { note(any(random).receive()); },
          [&](Deadline deadline) {
            select(onReceive(channels_[2], note), onReceive(any(random), note),
                   onReceive(channels_[0], note), onTimeout(deadline, ignore));
          });
    }
  }

  [[nodiscard]] auto seenOnce() const { return std::count(seen_.begin(), seen_.end(), 1); }

 private:
  Channel<int>& any(std::minstd_rand& random) { return channels_[random() % channels_.size()]; }

  static void step(std::minstd_rand& random, auto plain, auto selecting) try {
    const auto patience = (1 + random() % 50) * 1us;
    switch (random() % 3) {
      case 0:
        return withTimeout(patience, plain);
      case 1:
        return withTimeout(patience, [&] { selecting({}); });
      default:
        return selecting(patience);
    }
  } catch (const TimedOut&) {
  }

  std::deque<Channel<int>> channels_;
  std::array<std::atomic<int>, std::size_t{senders} * each> seen_{};
  std::atomic<int> total_ = 0;
};

TEST(Select, RandomTrafficLosesAndRepeatsNothing) {
  for (int seed = 0; seed < 12; ++seed) {
    auto run = [seed] {
      Traffic traffic(seed);
      inParallel(2 * Traffic::senders, [&](int index) {
        const std::minstd_rand random(100 * seed + index + 1);
        index < Traffic::senders ? traffic.send(index, random) : traffic.receive(random);
      });
      EXPECT_EQ(traffic.seenOnce(), Traffic::senders * Traffic::each) << "seed " << seed;
    };
    seed % 3 == 0 ? simulated(run) : run();
  }
}

TEST(Select, IsEvenAlsoOnNewChannelsAndThreads) {
  std::atomic<int> firsts = 0;
  inParallel(400, [&](int) {
    Channel<int> fresh(0);
    fresh.close();
    if (select(onReceive(fresh, ignore), onReceive(fresh, ignore)) == 0) ++firsts;
  });
  EXPECT_NEAR(firsts, 200, 80);
}

TEST(Select, LeavesThePosixCallUsable) {
  using ::select;
  using weft::select;
  timeval none{};
  EXPECT_EQ(select(0, nullptr, nullptr, nullptr, &none), 0);
}

TEST(Select, WaitsForAFutureAndLeavesItAloneIfItLoses) {
  simulated([] {
    Channel<int> channel(1);
    auto future = async([] { return this_thread::sleepFor(10s), 7; });
    int got = 0;
    auto choose = [&](Duration timeout) {
      return select(onReceive(channel, [](std::optional<int>) {}),
                    onReady(future, [&](int value) { got = value; }), onTimeout(timeout, [] {}));
    };
    EXPECT_EQ(choose(1s), 2U);
    channel.send(1);
    EXPECT_EQ(choose(1h), 0U);
    EXPECT_EQ(choose(1h), 1U);
    EXPECT_EQ(got, 7);
  });
}

TEST(Select, ThrowsAFuturesFailureOnlyForAHandlerThatTakesItsResult) {
  const auto failed = async([]() -> int { throw std::range_error("failed"); }).share();
  EXPECT_EQ(select(onReady(failed, [] {})), 0U);
  EXPECT_THROW(select(onReady(failed, [](int) {})), std::range_error);
  Future<void> empty;
  EXPECT_THROW(select(onReady(empty, [] {})), std::logic_error);
}

TEST(Select, MissesNoFutureThatEndsAsItParks) {
  inParallel(4, [](int) {
    Channel<int> idle(0);
    for (int i = 0; i < rounds(2000); ++i) {
      auto first = async([] {});
      auto second = async([] {});
      EXPECT_LT(select(onReady(first, [&] { first.get(); }), onReady(second, [&] { second.get(); }),
                       onReceive(idle, [](std::optional<int>) {})),
                2U);
    }
  });
}

}  // namespace
}  // namespace weft::test
