#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <deque>
#include <random>

#include "support/loopback.hpp"

namespace weft::test {
namespace {

using std::errc;

std::deque<Connection> manyConnections(int count) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  std::deque<Connection> pairs;
  for (int i = 0; i < count; ++i) pairs.emplace_back(listener);
  return pairs;
}

TEST(SocketClose, FailsParkedCallsAndLeavesTheNumberToANewSocket) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  Connection old(listener);
  const int number = old.near.nativeHandle();
  const auto reader = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { readSome(old.near); }), errc::bad_file_descriptor); });
  awaitParked(reader);
  old.near.close();
  EXPECT_EQ(readSome(old.far), "");

  Connection fresh(listener);
  EXPECT_EQ(fresh.near.nativeHandle(), number);
  fresh.far.writeAll("new");
  reader.join();
  EXPECT_EQ(readSome(fresh.near), "new");

  const auto acceptor = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { listener.accept(); }), errc::bad_file_descriptor); });
  awaitParked(acceptor);
  listener.close();
  acceptor.join();
}

// Closes land on sends that are parked, queued in a batch or in the kernel, while numbers are
// reused.
TEST(SocketClose, NeverSendsOnePeersBytesToAnother) {
  static_cast<void>(runtimeStats());
  const auto descriptors = openDescriptors();
  inParallel(16, [](int index) {
    auto listener = TcpListener::bind("127.0.0.1:0");
    const std::string own(64, static_cast<char>('A' + index));
    for (int i = 0; i < rounds(100); ++i) {
      Connection pair(listener);
      auto writer = async([&] {
        std::error_code error;
        for (; !error; this_thread::yield()) pair.near.writeAll(own, error);
        return error;
      });
      std::string received;
      for (int reads = 0; reads <= i % 3; ++reads) received += readSome(pair.far);
      pair.near.close();
      received += readToEnd(pair.far);
      EXPECT_EQ(writer.get(), errc::bad_file_descriptor);
      ASSERT_EQ(received.find_first_not_of(own[0]), std::string::npos);
    }
  });
  EXPECT_EQ(openDescriptors(), descriptors);
}

// Runs `attempt` with microsecond deadlines, on threads that are cancelled at random, until `done`.
void harass(int seed, const std::function<bool()>& done,
            const std::function<void(Deadline)>& attempt) {
  for (std::minstd_rand random(seed + 1); !done();) {
    const auto thread = startVirtual([&, patience = random() % 50 * 1us] {
      for (; !done(); this_thread::yield()) attempt(patience);
    });
    thread.joinFor(random() % 300 * 1us);
    thread.cancel();
    thread.join();
  }
}

TEST(SocketDeadlines, NumberedBytesAreNeitherLostNorRepeatedNorWrittenLate) {
  std::string all(rounds(200'000), '\0');
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<char>(i % 251);
  inParallel(4, [&](int seed) {
    Connection pair;
    std::size_t sent = 0;
    auto writer = async([&] {
      harass(
          seed, [&] { return sent == all.size(); },
          [&](Deadline deadline) {
            try {
              std::error_code error;
              sent += pair.near.writeAll(std::string_view(all).substr(sent, 1 + sent % 500),
                                         deadline, error);
            } catch (const WriteCancelled& cancelled) {
              sent += cancelled.bytesSent();
              throw;
            }
          });
    });
    std::string received;
    const std::string untouched(300, '\xFF');
    std::string buffer = untouched;
    harass(
        seed + 10, [&] { return received.size() >= all.size(); },
        [&](Deadline deadline) {
          EXPECT_EQ(buffer, untouched);
          std::error_code error;
          const std::size_t count = pair.far.read(buffer, deadline, error);
          received.append(buffer, 0, count);
          std::fill_n(buffer.begin(), count, '\xFF');
        });
    writer.get();
    EXPECT_TRUE(received == all);
  });
}

TEST(SocketDeadlines, SeveralAcceptorsLoseAndLeakNoConnection) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  const auto descriptors = openDescriptors();
  constexpr int count = rounds(1000);
  std::atomic<int> accepted = 0;
  auto acceptors = async([&] {
    inParallel(3, [&](int seed) {
      harass(
          seed, [&] { return accepted == count; },
          [&](Deadline deadline) {
            std::error_code error;
            if (listener.accept(deadline, error).isOpen()) ++accepted;
          });
    });
  });
  for (int i = 0; i < count; ++i) {
    auto client = TcpStream::connect(addressOf(listener));
    EXPECT_EQ(readSome(client), "");
  }
  acceptors.get();
  EXPECT_EQ(openDescriptors(), descriptors);
}

TEST(SocketEdges, EveryParkedAcceptorIsServedByOneBurst) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  std::vector<VirtualThread> acceptors(8);
  for (auto& acceptor : acceptors) awaitParked(acceptor = startVirtual([&] { listener.accept(); }));
  std::vector<TcpStream> clients(acceptors.size());
  onVirtual([&] {
    for (auto& client : clients) client = TcpStream::connect(addressOf(listener));
  });
  for (auto& client : clients) EXPECT_EQ(readSome(client), "");
  for (const auto& acceptor : acceptors) acceptor.join();
}

TEST(SocketEdges, AReaderAndAWriterShareOneSocket) {
  Connection pair;
  const std::string flood(8 << 20, 'x');
  inParallel(4, [&](int index) {
    TcpStream& end = index % 2 == 0 ? pair.near : pair.far;
    if (index < 2) {
      end.writeAll(flood);
      end.shutdownWrite();
    } else {
      EXPECT_EQ(readToEnd(end).size(), flood.size());
    }
  });
}

// Under the test clock the sender does not park in between, so one event covers all that it did.
TEST(SocketEdges, DataAndTheEndOrUrgentDataArriveInOneEvent) {
  simulated([] {
    Connection pair;
    std::string received;
    auto reader = async([&] {
      for (std::string part; !(part = readSome(pair.far)).empty();) received += part;
    });
    TestClock::settle();
    const int socket = pair.near.nativeHandle();
    ASSERT_EQ(send(socket, "ab!", 3, MSG_OOB), 3);
    ASSERT_EQ(send(socket, "cd", 2, 0), 2);
    TestClock::settle();
    EXPECT_EQ(received, "abcd");
    pair.near.close();
    reader.get();

    Connection second;
    auto toEnd = async([&] { return readToEnd(second.far); });
    TestClock::settle();
    second.near.writeAll("last");
    second.near.shutdownWrite();
    EXPECT_EQ(toEnd.get(), "last");
  });
}

TEST(SocketBatches, MoreReadySocketsThanARingOrAPollHolds) {
  constexpr int count = 400;
  auto pairs = manyConnections(count);
  const auto before = runtimeStats();
  const bool rings = before.ioMode == IoMode::uring;
  auto echoes = async([&] {
    inParallel(count, [&](int i) {
      for (std::string text; !(text = readSome(pairs[i].far)).empty();) pairs[i].far.writeAll(text);
    });
  });
  for (int round = 0; round < 3 || (rings && runtimeStats().ringBatches == before.ringBatches);
       ++round) {
    onVirtual([&] {
      for (int i = 0; i < count; ++i) pairs[i].near.writeAll(std::to_string(i));
      for (int i = 0; i < count; ++i) EXPECT_EQ(readSome(pairs[i].near), std::to_string(i));
    });
  }
  for (auto& pair : pairs) pair.near.close();
  echoes.get();
  const auto after = runtimeStats();
  EXPECT_GE(after.batchedCalls - before.batchedCalls, 2 * (after.ringBatches - before.ringBatches));
  EXPECT_EQ(after.ringBatches > before.ringBatches, rings);
}

bool oneCarrierWithARing() {
  const RuntimeStats stats = runtimeStats();
  return stats.carriers == 1 && stats.ioMode == IoMode::uring;
}

TEST(SocketBatches, AreNotMadeBehindALongRunQueue) {
  if (!oneCarrierWithARing()) GTEST_SKIP() << "it needs one carrier, with a ring";
  onVirtual([] {
    auto batchesOfAnExchange = [] {
      const auto before = runtimeStats().ringBatches;
      inParallel(8, [](int) {
        auto ends = UnixStream::pair();
        auto echo = async([&] { copy(ends.second, ends.second); });
        for (int i = 0; i < 5; ++i) ends.first.writeAll("x"), readSome(ends.first);
        ends.first.shutdownWrite();
        echo.get();
      });
      return runtimeStats().ringBatches - before;
    };
    awaitState([&] { return batchesOfAnExchange() > 0; });

    std::atomic<bool> enough = false;
    std::vector<VirtualThread> crowd(600);
    for (auto& thread : crowd)
      thread = startVirtual([&] { awaitState([&] { return enough.load(); }); });
    EXPECT_EQ(batchesOfAnExchange(), 0U);
    enough = true;
    for (const VirtualThread& thread : crowd) thread.join();
  });
}

// Two readers wake together and queue their reads. Before the flush a third thread holds the
// carrier, until the bytes have left the sockets.
TEST(SocketBatches, TheUnblockerMakesTheQueuedCallsOfAStuckCarrier) {
  if (!oneCarrierWithARing()) GTEST_SKIP() << "it needs one carrier, with a ring";
  inFreshProcess([] {
    auto pairs = manyConnections(3);
    auto unread = [&](int i) {
      pollfd socket{pairs[i].far.nativeHandle(), POLLIN, 0};
      return poll(&socket, 1, 0) == 1;
    };
    for (bool caughtQueued = false; !caughtQueued;) {
      std::atomic<int> finished = 0;
      std::vector<VirtualThread> readers(3);
      for (int i = 0; i < 3; ++i) {
        awaitParked(readers[i] = startVirtual([&, i] {
                      EXPECT_EQ(readSome(pairs[i].far), "x");
                      ++finished;
                    }));
      }
      onVirtual([&] {
        for (auto& pair : pairs) pair.near.writeAll("x");
        auto all = [&](ThreadState state) {
          return readers[0].state() == state && readers[1].state() == state;
        };
        awaitState([&] { return finished > 0 || all(ThreadState::runnable); });
        this_thread::yield();
        caughtQueued = finished == 0 && all(ThreadState::waiting) && unread(0);
        const NoParking stuck;
        while (caughtQueued && (unread(0) || unread(1))) sched_yield();
      });
      for (const auto& reader : readers) reader.join();
    }
    awaitState([] { return runtimeStats().unblockerWakeups >= 2; });
  });
}

// Two threads wake together and answer. Before the flush, the socket of the first is closed and
// new ones are opened, which would get its number if that were free.
TEST(SocketBatches, ASendThatIsQueuedAsItsSocketClosesReachesNoOther) {
  if (!oneCarrierWithARing()) GTEST_SKIP() << "it needs one carrier, with a ring";
  inFreshProcess([] {
    for (bool caughtQueued = false; !caughtQueued;) {
      onVirtual([&] {
        std::array pairs{UnixStream::pair(), UnixStream::pair()};
        std::array<bool, 2> answering{};
        std::array<VirtualThread, 2> threads;
        for (int i = 0; i < 2; ++i) {
          awaitParked(threads[i] = startVirtual([&, i] {
                        readSome(pairs[i].second);
                        answering[i] = true;
                        std::error_code closed;
                        pairs[i].second.writeAll("answer", closed);
                      }));
        }
        for (auto& pair : pairs) pair.first.writeAll("x");
        awaitState([&] { return answering[0]; });
        caughtQueued = threads[0].state() == ThreadState::waiting;
        pairs[0].second.close();
        auto [one, other] = UnixStream::pair();
        for (const VirtualThread& thread : threads) thread.join();
        one.shutdownWrite();
        other.shutdownWrite();
        EXPECT_EQ(readToEnd(one) + readToEnd(other), "");
        EXPECT_TRUE(readToEnd(pairs[0].first) == "answer" || !caughtQueued);
      });
    }
  });
}

void setDescriptorLimit(rlim_t soft) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(soft, limit.rlim_max);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

TEST(SocketLimits, RunningOutOfDescriptorsFailsThatCallAlone) {
  inFreshProcess([] {
    auto listener = TcpListener::bind("127.0.0.1:0");
    const std::string address = addressOf(listener);
    auto client = TcpStream::connect(address);
    std::error_code acceptError;
    std::error_code connectError;
    setDescriptorLimit(3);
    listener.accept(acceptError);
    TcpStream::connect(address, connectError);
    setDescriptorLimit(1024);
    EXPECT_EQ(acceptError, errc::too_many_files_open);
    EXPECT_EQ(connectError, errc::too_many_files_open);
    listener.accept().writeAll("late");
    EXPECT_EQ(readToEnd(client), "late");
  });
}

TEST(SocketLimits, AVeryHighDescriptorWorks) {
  inFreshProcess([] {
    setDescriptorLimit(70'000);
    const auto limit = static_cast<int>(sysconf(_SC_OPEN_MAX));
    static_cast<void>(runtimeStats());
    std::vector<int> fillers;
    while (fillers.empty() || fillers.back() < limit - 10) fillers.push_back(dup(STDERR_FILENO));
    Connection pair;
    for (const int filler : fillers) close(filler);
    EXPECT_GE(pair.far.nativeHandle(), limit - 10);
    const auto reader = startVirtual([&] { EXPECT_EQ(readSome(pair.far), "high"); });
    awaitParked(reader);
    pair.near.writeAll("high");
    reader.join();
  });
}

}  // namespace
}  // namespace weft::test
