#include <random>
#include <weft/detail/elastic_buffer.hpp>

#include "stream_kinds.hpp"

namespace weft::test {
namespace {

class AnyStream : public OnEachKind {};
class Reader : public OnEachKind {};

INSTANTIATE_FOR_EACH_KIND(AnyStream);
INSTANTIATE_FOR_EACH_KIND(Reader);

TEST_P(AnyStream, WritesPartsAsOneWhileItReads) {
  const std::string text = numbered(rounds(8'000'000));
  std::vector<std::string_view> parts;
  for (std::size_t at = 0, i = 0; at < text.size(); at += parts.back().size(), ++i) {
    parts.push_back(std::string_view(text).substr(at, i % 50 == 49 ? 300'000 : i % 7 * 100));
  }
  inParallel(4, [&](int role) {
    Stream& stream = role % 2 ? near : far;
    if (role >= 2) {
      EXPECT_TRUE(readToEnd(stream) == text);
      return;
    }
    EXPECT_EQ(stream.writeParts(parts), text.size());
    EXPECT_EQ(stream.writeParts({}), 0U);
    stream.shutdownWrite();
  });
  EXPECT_EQ(codeOf([&] { near.writeAll("x"); }), std::errc::broken_pipe);
}

TEST(AnElasticBuffer, GrowsInABurstAndIsSmallAgainAfterAPause) {
  simulated([] {
    auto ends = UnixStream::pair();
    const std::string text = numbered(20'000);
    std::vector<std::size_t> sizes;
    auto all = async([&] {
      detail::ElasticBuffer buffer;
      std::string got;
      for (std::error_code error; got.size() < 2 * text.size() && !error;) {
        const std::string_view bytes = buffer.readFrom(ends.first, {}, error);
        sizes.push_back(bytes.size());
        got += bytes;
      }
      return got;
    });
    ends.second.writeAll(text);
    TestClock::advance(2s);
    const std::vector burst = std::exchange(sizes, {});
    ends.second.writeAll(text);
    EXPECT_TRUE(all.get() == text + text);
    EXPECT_GT(burst.back(), burst.front());
    EXPECT_EQ(sizes.front(), burst.front());
  });
}

TEST_P(AnyStream, IsReusableOnlyWhileNothingIsLeftToRead) {
  EXPECT_TRUE(near.isReusable()) << "a TLS client has unread session tickets";
  EXPECT_TRUE(far.isReusable());
  far.writeAll("ab");
  awaitState([&] { return !near.isReusable(); });
  std::string letter(1, '-');
  near.readExact(letter);
  EXPECT_EQ(letter, "a");
  EXPECT_FALSE(near.isReusable());
  EXPECT_EQ(readSome(near), "b");
  onVirtual([&] { withTimeout(0s, [&] { EXPECT_TRUE(near.isReusable()); }); });
  near.writeAll("request");
  EXPECT_EQ(readSome(far), "request");
}

TEST_P(AnyStream, IsNotReusableOnceEitherSideHasEnded) {
  EXPECT_FALSE(Stream().isReusable());
  for (void (*end)(Stream&) : {+[](Stream& own) { own.close(); }, +[](Stream& own) { own.abort(); },
                               +[](Stream& own) { own.shutdownWrite(); }}) {
    Streams both = GetParam().make();
    end(both.far);
    EXPECT_FALSE(both.far.isReusable());
    awaitState([&] { return !both.near.isReusable(); });
    EXPECT_FALSE(both.near.isReusable());
  }
}

TEST_P(AnyStream, IsNotReusableAfterHalfAWrite) {
  const std::string block(1 << 20, 'x');
  for (std::error_code full; !full;) near.writeAll(block, 0s, full);
  EXPECT_FALSE(near.isReusable());
}

TEST_P(AnyStream, ReadExactTellsHowFarItGot) {
  std::string text(6, '-');
  const auto writer = startVirtual([&] {
    for (const char* part : {"ab", "cd", "efg"}) far.writeAll(part), this_thread::sleepFor(100us);
  });
  EXPECT_EQ(near.readExact(text), 6U);
  EXPECT_EQ(text, "abcdef");
  writer.join();
  std::error_code error;
  EXPECT_EQ(near.readExact(text, 5ms, error), 1U);
  EXPECT_EQ(error, std::errc::timed_out);

  far.writeAll("hi");
  auto partial = async([&] {
    try {
      return near.readExact(text);
    } catch (const ReadCancelled& cancelled) {
      return cancelled.bytesRead();
    }
  });
  EXPECT_FALSE(partial.waitFor(5ms));
  partial.cancel();
  const std::size_t taken = partial.get();

  far.writeAll("j");
  far.shutdownWrite();
  try {
    near.readExact({text.data() + taken, text.size() - taken});
    ADD_FAILURE();
  } catch (const ReadError& failure) {
    EXPECT_EQ(failure.code(), IoError::unexpectedEnd);
    EXPECT_EQ(text.substr(0, taken + failure.bytesRead()), "hij");
  }
}

TEST_P(AnyStream, LosesAndRepeatsNothingUnderTinyDeadlinesAndCancellations) {
  near.setOption(option::sendBuffer, 32 << 10);
  const std::string text = numbered(rounds(4'000'000));
  std::string arrived;
  inParallel(2, [&](int role) {
    std::minstd_rand random(role + 1);
    // It is up by a deadline or, as if cancelled, by a time limit.
    auto briefly = [&](const std::function<void(Deadline)>& call) {
      const Deadline soon = random() % 50 * 1us;
      try {
        random() % 2 ? call(soon) : withTimeout(soon, [&] { call({}); });
      } catch (const std::system_error& error) {
        ASSERT_EQ(error.code(), std::errc::timed_out);
      }
    };
    for (std::size_t sent = 0; role == 0 && sent < text.size();) {
      briefly([&](Deadline deadline) {
        std::error_code timedOut;
        try {
          sent += near.writeAll(std::string_view(text).substr(sent, 100'000), deadline, timedOut);
        } catch (const WriteCancelled& cancelled) {
          sent += cancelled.bytesSent();
        }
      });
    }
    if (role == 0) return near.shutdownWrite();
    for (bool ended = false; !ended;) {
      briefly([&](Deadline deadline) {
        const std::string part = readSome(far, deadline);
        arrived += part;
        ended = part.empty();
      });
    }
  });
  EXPECT_TRUE(arrived == text);
}

TEST_P(AnyStream, CloseFailsParkedCallsAndThePeerSeesTheEnd) {
  const auto reader = startVirtual(
      [&] { EXPECT_EQ(codeOf([&] { readSome(near); }), std::errc::bad_file_descriptor); });
  awaitParked(reader);
  near.close();
  reader.join();
  EXPECT_FALSE(near.isOpen());
  EXPECT_EQ(codeOf([&] { near.writeAll("x"); }), std::errc::bad_file_descriptor);
  std::error_code resetForUnreadTickets;
  std::array<char, 1> byte{};
  EXPECT_EQ(far.read(byte, resetForUnreadTickets), 0U);
}

TEST_P(AnyStream, CopyGoesOnToTheEndOrTheDeadline) {
  Streams second = GetParam().make();
  const std::string text = numbered(rounds(3'000'000));
  std::error_code error;
  near.writeAll("abc");
  std::size_t copied = 0;
  while (copied < 3) copied += copy(far, second.near, 2ms, error);
  EXPECT_EQ(error, std::errc::timed_out);
  inParallel(3, [&](int role) {
    if (role == 0) near.writeAll(text), near.shutdownWrite();
    if (role == 1) copied = copy(far, second.near), second.near.shutdownWrite();
    if (role == 2) {
      EXPECT_TRUE(readToEnd(second.far) == "abc" + text);
    }
  });
  EXPECT_EQ(copied, text.size());
}

TEST_P(Reader, GivesLinesWithAnyEnding) {
  BufferedReader reader(near);
  const std::string longLine(20'000, 'x');
  far.writeAll("one\ntwo\r\n\n\r\na\rb\n" + longLine + "\r\nlast");
  far.shutdownWrite();
  Strings lines;
  while (const auto line = reader.readLine(longLine.size())) lines.push_back(*line);
  EXPECT_EQ(lines, (Strings{"one", "two", "", "", "a\rb", longLine, "last"}));
}

TEST_P(Reader, RefusesALongLineWithoutWaitingForItsEnd) {
  BufferedReader reader(near);
  far.writeAll("12345");
  EXPECT_TRUE(
      contains(messageOf<std::system_error>([&] { reader.readLine(4); }), "at most 4 bytes"));
  std::error_code error;
  EXPECT_EQ(reader.readLine(4, error), std::nullopt);
  EXPECT_EQ(error, IoError::lineTooLong);
  far.writeAll("\r");
  EXPECT_EQ(reader.readLine(5, 2ms, error), std::nullopt);
  EXPECT_EQ(error, std::errc::timed_out);
  far.writeAll("\n");
  EXPECT_EQ(reader.readLine(5), "12345");
}

TEST_P(Reader, TakesNothingInACallThatFails) {
  BufferedReader reader(near);
  std::string text(4, '-');
  far.writeAll("head\nab");
  EXPECT_EQ(reader.readLine(10), "head");
  EXPECT_EQ(codeOf([&] { reader.readExact(text, 2ms); }), std::errc::timed_out);
  far.writeAll("cdef");
  reader.readExact(text);
  EXPECT_EQ(text, "abcd");
  far.shutdownWrite();
  EXPECT_EQ(codeOf([&] { reader.readExact(text); }), IoError::unexpectedEnd);
  EXPECT_EQ(reader.buffered(), "ef");
  EXPECT_EQ(reader.read(text), 2U);
  EXPECT_EQ(reader.read(text), 0U);
}

}  // namespace
}  // namespace weft::test
