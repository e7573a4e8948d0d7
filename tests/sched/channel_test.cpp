#include <array>

#include "support/harness.hpp"

namespace weft::test {
namespace {

TEST(Channel, DeliversEveryItemOnceAndInEachSendersOrder) {
  constexpr int senders = 4;
  constexpr int each = rounds(5000);
  for (const std::size_t capacity : {std::size_t{0}, std::size_t{1}, std::size_t{7}, SIZE_MAX}) {
    Channel<int> channel(capacity);
    std::vector<std::atomic<int>> seen(std::size_t{senders} * each);
    auto receive = [&](int) {
      Ints last(senders, -1);
      while (const auto item = channel.receive()) {
        EXPECT_LT(std::exchange(last[*item / each], *item), *item);
        ++seen[*item];
      }
    };
    std::jthread ordinary(receive, 0);
    auto receivers = async([&] { inParallel(3, receive); });
    inParallel(senders, [&](int sender) {
      for (int i = 0; i < each; ++i) EXPECT_TRUE(channel.send(sender * each + i));
    });
    channel.close();
    receivers.get();
    ordinary.join();
    EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), senders * each);
  }
}

TEST(Channel, ASendParksOnlyPastTheCapacity) {
  simulated([] {
    for (const int capacity : {0, 3}) {
      Channel<int> channel(capacity);
      int sent = 0;
      const auto sender = startVirtual([&] {
        while (channel.send(sent)) ++sent;
      });
      TestClock::settle();
      EXPECT_EQ(sent, capacity);
      EXPECT_EQ(channel.receive(), 0);
      TestClock::settle();
      EXPECT_EQ(sent, capacity + 1);
      channel.close();
      sender.join();
    }
  });
}

TEST(Channel, AFailedSendLeavesTheItemWithTheCaller) {
  simulated([] {
    Channel<std::unique_ptr<int>> channel(1);
    channel.send(std::make_unique<int>(1));
    std::array items{std::make_unique<int>(2), std::make_unique<int>(3), std::make_unique<int>(4)};
    auto cancelled = async([&] { return channel.send(std::move(items[0])); });
    auto closed = async([&] { return channel.send(std::move(items[1])); });
    TestClock::settle();
    cancelled.cancel();
    channel.close();
    EXPECT_THROW(cancelled.get(), TaskCancelled);
    EXPECT_FALSE(closed.get());
    EXPECT_FALSE(channel.send(std::move(items[2])));
    for (const auto& item : items) EXPECT_NE(item, nullptr);
    EXPECT_EQ(**channel.receive(), 1);
    EXPECT_FALSE(channel.receive());
  });
}

TEST(Channel, DestroysTheItemsLeftInIt) {
  const auto item = std::make_shared<int>();
  {
    Channel<std::shared_ptr<int>> channel(100);
    for (int i = 0; i < 9; ++i) channel.send(item);
    EXPECT_EQ(item.use_count(), 10);
  }
  EXPECT_EQ(item.use_count(), 1);
}

// Has no move constructor, and copying it waits and may throw.
struct alignas(128) Awkward {
  Awkward(int number, int& copiesUntilThrow) : value(number), fuse(copiesUntilThrow) {}
  Awkward(const Awkward& other) : value(other.value), fuse(other.fuse) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(this) % alignof(Awkward), 0U);
    this_thread::yield();
    if (--fuse == 0) throw std::runtime_error("copy");
  }

  int value;
  int& fuse;
};

TEST(Channel, ACopyThatWaitsOrThrowsLosesNothing) {
  for (const std::size_t capacity : {0, 1, 4}) {
    for (int failingCopy = 1; failingCopy < 25; ++failingCopy) {
      simulated([&] {
        int fuse = failingCopy;
        Channel<Awkward> channel(capacity);
        auto insist = [](auto step) {
          while (messageOf<std::runtime_error>(step) == "copy") {
          }
        };
        auto sender = async([&] {
          for (int i = 0; i < 8; ++i) insist([&] { channel.send(Awkward(i, fuse)); });
        });
        if (failingCopy % 2 == 0) TestClock::settle();
        Ints received;
        for (int i = 0; i < 8; ++i) insist([&] { received.push_back(channel.receive()->value); });
        sender.get();
        EXPECT_EQ(received, (Ints{0, 1, 2, 3, 4, 5, 6, 7}));
      });
    }
  }
}

TEST(Channel, AStopCallbackCanCloseItWhileASenderIsParkedInAMove) {
  struct Slow {
    Slow() = default;
    Slow(const Slow& /*other*/) { this_thread::sleepFor(1s); }
  };
  simulated([] {
    Channel<Slow> channel(1);
    auto sender = async([&] { return channel.send(Slow()); });
    const auto closer = startVirtual([&] {
      const std::stop_callback close(this_thread::stopToken(), [&] { channel.close(); });
      this_thread::sleepUntil({});
    });
    TestClock::settle();
    closer.cancel();
    EXPECT_TRUE(channel.receive());
    EXPECT_FALSE(channel.receive());
    EXPECT_TRUE(sender.get());
    closer.join();
  });
}

TEST(Channel, TryFormsNeverWait) {
  Channel<std::unique_ptr<int>> channel(1);
  EXPECT_FALSE(channel.tryReceive());
  EXPECT_TRUE(channel.trySend(std::make_unique<int>(1)));
  auto refused = std::make_unique<int>(2);
  EXPECT_FALSE(channel.trySend(std::move(refused)));
  EXPECT_TRUE(refused);  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(std::as_const(channel).size(), 1U);
  channel.close();
  EXPECT_EQ(*channel.tryReceive().value(), 1);
  EXPECT_EQ(channel.size(), 0U);
  EXPECT_FALSE(channel.trySend(nullptr));
}

TEST(Channel, TryFormsMeetAWaitingPartner) {
  simulated([] {
    Channel<int> channel(0);
    EXPECT_FALSE(channel.trySend(1));
    auto echo = async([&] { channel.send(channel.receive().value() + 1); });
    TestClock::settle();
    EXPECT_TRUE(channel.trySend(2));
    TestClock::settle();
    EXPECT_EQ(channel.size(), 0U);
    EXPECT_EQ(channel.tryReceive(), 3);
    echo.get();
  });
}

template <class Item>
void expectOrderThroughBursts() {
  Channel<Item> channel(SIZE_MAX);
  Channel<int> idle(0);
  int sent = 0;
  int received = 0;
  for (const int left : {100, 0, 1}) {
    while (channel.size() < 3000) channel.send(Item{sent++});
    while (channel.size() > static_cast<std::size_t>(left)) {
      auto check = [&](std::optional<Item> item) { EXPECT_EQ(item.value().number, received++); };
      if (received % 2 == 0) {
        check(channel.receive());
      } else {
        select(onReceive(channel, check), onReceive(idle, [](std::optional<int>) {}));
      }
    }
  }
}

struct PlainBulk {
  int number;
  std::array<char, 200> bulk{};
};

struct BulkWhoseMoveMayThrow : PlainBulk {
  explicit BulkWhoseMoveMayThrow(int value) : PlainBulk{value} {}
  BulkWhoseMoveMayThrow(BulkWhoseMoveMayThrow&& other) noexcept(false) : PlainBulk{other.number} {}
};

TEST(Channel, KeepsItsOrderAsItGrowsAndShrinks) {
  onVirtual(expectOrderThroughBursts<PlainBulk>);
  onVirtual(expectOrderThroughBursts<BulkWhoseMoveMayThrow>);
}

}  // namespace
}  // namespace weft::test
