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

// The monitor may have one for a moment.
void awaitNoMoreDescriptorsThan(std::ptrdiff_t count) {
  awaitState([count] { return openDescriptors() <= count; });
}

TEST(SocketClose, FailsParkedCallsAndLeavesTheNumberToANewSocket) {
  auto listener = TcpListener::bind("127.0.0.1:0");
  Connection old(listener);
  const auto reader = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { readSome(old.near); }), errc::bad_file_descriptor); });
  awaitParked(reader);
  old.near.close();
  EXPECT_EQ(readSome(old.far), "");

  Connection fresh(listener);  // It gets that number, unless the monitor has it just then.
  fresh.far.writeAll("new");
  reader.join();
  EXPECT_EQ(readSome(fresh.near), "new");

  const auto acceptor = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { listener.accept(); }), errc::bad_file_descriptor); });
  awaitParked(acceptor);
  listener.close();
  acceptor.join();
}

// Closes land on sends that are parked or in the kernel, while numbers are reused.
TEST(SocketClose, NeverSendsOnePeersBytesToAnother) {
  static_cast<void>(runtimeStats());
  const auto descriptors = openDescriptors();
  inParallel(16, [](int index) {
    auto listener = TcpListener::bind("127.0.0.1:0");
    const std::string own(64, static_cast<char>('A' + index));
    for (int i = 0; i < rounds(50); ++i) {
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
  awaitNoMoreDescriptorsThan(descriptors);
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
  static_cast<void>(runtimeStats());
  auto listener = TcpListener::bind("127.0.0.1:0");
  const auto descriptors = openDescriptors();
  constexpr int count = rounds(400);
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
  awaitNoMoreDescriptorsThan(descriptors);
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

TEST(SocketLimits, MoreSocketsAreReadyThanAPollHolds) {
  constexpr int count = 400;
  auto pairs = manyConnections(count);
  auto echoes = async([&] {
    inParallel(count, [&](int i) {
      for (std::string text; !(text = readSome(pairs[i].far)).empty();) pairs[i].far.writeAll(text);
    });
  });
  for (int round = 0; round < 3; ++round) {
    onVirtual([&] {
      for (int i = 0; i < count; ++i) pairs[i].near.writeAll(std::to_string(i));
      for (int i = 0; i < count; ++i) EXPECT_EQ(readSome(pairs[i].near), std::to_string(i));
    });
  }
  for (auto& pair : pairs) pair.near.close();
  echoes.get();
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
