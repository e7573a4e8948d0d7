// What Weft remembers of a descriptor's number, and the many threads that may wait on one.

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>

#include "support/descriptors.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

void replaceUnseen(int number, int source) { checked(syscall(SYS_dup3, source, number, 0)); }

std::string readOnce(int descriptor, std::size_t room) {
  std::string text(room, '?');
  text.resize(checked(read(descriptor, text.data(), room)));
  return text;
}

// The writing end of a pipe that has been written to.
Fd usedPipe() {
  Ends pipe = pipeEnds();
  put(pipe.far, "x");
  return std::move(pipe.far);
}

class ARememberedNumber : public testing::Test {
 protected:
  Fd fileWith(std::string_view text) {
    const std::string path = scratch / std::to_string(files++);
    put(Fd(open(path.c_str(), O_WRONLY | O_CREAT, 0600)), text);
    return Fd(open(path.c_str(), O_RDWR));
  }

  Scratch scratch;
  int files = 0;
};

TEST_F(ARememberedNumber, OfAFileReadsToTheEndAndWhatIsAddedThen) {
  onVirtual([&] {
    const Fd file = fileWith("0123456789");
    EXPECT_EQ(readOnce(file, 4), "0123");
    EXPECT_EQ(readOnce(file, 100), "456789");
    EXPECT_EQ(readOnce(file, 100), "");
    checked(pwrite(file, "ab", 2, 10));
    EXPECT_EQ(readOnce(file, 100), "ab");
  });
}

TEST_F(ARememberedNumber, OfAFileReadsItWholeWhenOnlyItsStartIsCached) {
  onVirtual([&] {
    constexpr off_t half = 2 << 20;
    const std::string text = numbered(2 * half);
    const Fd written = fileWith(text);
    checked(fsync(written));
    posix_fadvise(written, half, half, POSIX_FADV_DONTNEED);
    EXPECT_TRUE(readOnce(Fd(open((scratch / "0").c_str(), O_RDONLY)), 3 * half) == text);
  });
}

TEST_F(ARememberedNumber, OfAFileReadsDatagramsOneByOneOnceItIsASocket) {
  onVirtual([&] {
    const Ends ends = unixEnds(SOCK_DGRAM);
    for (const std::string_view text : {"one", "", "three"})
      checked(send(ends.far, text.data(), text.size(), 0));
    setOption(ends.near, SO_RCVTIMEO, timeval{0, 1000});
    const Fd number = fileWith("text");
    replaceUnseen(number, ends.near);
    for (const char* text : {"one", "", "three"}) EXPECT_EQ(readOnce(number, 100), text);
    EXPECT_EQ(codeOf([&] { readOnce(number, 100); }), std::errc::resource_unavailable_try_again);
  });
}

TEST_F(ARememberedNumber, OfAPipeWritesEverythingOnceItIsASocketOrAFile) {
  onVirtual([&] {
    const std::string text = numbered(1'000'000);
    const Ends ends = unixEnds();
    auto received = async([&] { return take(ends.near, text.size()); });
    const Fd toSocket = usedPipe();
    replaceUnseen(toSocket, ends.far);
    EXPECT_EQ(write(toSocket, text.data(), text.size()), text.size());
    EXPECT_TRUE(received.get() == text);

    const Fd file = fileWith("");
    const Fd toFile = usedPipe();
    replaceUnseen(toFile, file);
    EXPECT_EQ(write(toFile, text.data(), text.size()), text.size());
    EXPECT_EQ(lseek(file, 0, SEEK_CUR), text.size());
  });
}

TEST_F(ARememberedNumber, OfAPipeDoesNotWaitOnceItIsNonBlocking) {
  for (const auto make : {pipeEnds, fifoEnds}) {
    onVirtual([&] {
      const Ends ends = make();
      put(ends.far, "x");
      EXPECT_EQ(readOnce(ends.near, 100), "x");
      setNonBlocking(ends.near);
      EXPECT_EQ(codeOf([&] { readOnce(ends.near, 100); }),
                std::errc::resource_unavailable_try_again);
    });
  }
}

int pollToRead(int descriptor, int milliseconds) {
  pollfd entry{descriptor, POLLIN | POLLRDHUP, 0};
  return poll(&entry, 1, milliseconds);
}

TEST(WeftsOwnSocket, MayBePolledBeforeItsOwnFirstWait) {
  auto ends = UnixStream::pair();
  const auto poller =
      startVirtual([&] { EXPECT_EQ(pollToRead(ends.first.nativeHandle(), -1), 1); });
  awaitParked(poller);
  const auto reader = startVirtual([&] { EXPECT_EQ(readSome(ends.first), ""); });
  awaitParked(reader);
  ends.second.close();
  poller.join();
  reader.join();
}

TEST(WeftsOwnSocket, MayBePolledUnderANumberThatWasWaitedOnBefore) {
  onVirtual([] {
    const Pinned inOneSet;
    {
      const Ends earlier = unixEnds();
      EXPECT_EQ(pollToRead(earlier.near, 1), 0);
    }
    auto ends = UnixStream::pair();
    EXPECT_EQ(codeOf([&] { readSome(ends.first, 1ms); }), std::errc::timed_out);
    EXPECT_EQ(pollToRead(ends.first.nativeHandle(), 1), 0);
    for (int round = 0; round < 3; ++round) {
      const auto reader = startVirtual([&] { EXPECT_EQ(readSome(ends.first), "x"); });
      awaitParked(reader);
      ends.second.writeAll("x");
      reader.join();
    }
  });
}

// Many threads each take one byte. The first comes alone, and the others in a burst. Under the test
// clock, no other carrier wakes further threads while the first one's waits for a CPU.
void expectNoHerd(const std::function<void()>& send, const std::function<void()>& receive) {
  simulated([&] {
    constexpr int count = 100;
    std::vector<VirtualThread> takers(count);
    std::optional<std::ptrdiff_t> wokenWithFirst;
    for (VirtualThread& taker : takers) {
      taker = startVirtual([&] {
        receive();
        if (!wokenWithFirst)
          wokenWithFirst = std::ranges::count(takers, ThreadState::runnable, &VirtualThread::state);
      });
    }
    TestClock::settle();
    send();
    TestClock::settle();
    EXPECT_LT(wokenWithFirst.value_or(count), count / 2);
    for (int i = 1; i < count; ++i) send();
    for (const VirtualThread& taker : takers) taker.join();
  });
}

TEST(ManyReadersOfOneSocket, AreWokenAsTheyAreNeededThroughLibc) {
  const Ends ends = unixEnds(SOCK_SEQPACKET);
  expectNoHerd([&] { put(ends.far, "x"); }, [&] { EXPECT_EQ(take(ends.near, 1), "x"); });
}

TEST(ManyReadersOfOneSocket, AreWokenAsTheyAreNeededThroughWeft) {
  auto ends = UnixStream::pair();
  expectNoHerd([&] { ends.second.writeAll("x"); },
               [&] {
                 std::array<char, 1> byte{};
                 EXPECT_EQ(ends.first.read(byte), 1U);
               });
}

}  // namespace
}  // namespace weft::test
