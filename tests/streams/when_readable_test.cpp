#include "stream_kinds.hpp"

namespace weft::test {
namespace {

class WhenReadable : public OnEachKind {
 protected:
  /// Returns what a thread that starts on `far` reads there, and gives the stream back.
  Future<std::string> readWhenReadable(Deadline deadline = {}) {
    Promise<std::string> text;
    auto future = text.future();
    thread = startWhenReadable(std::move(far), deadline,
                               [this, text = std::move(text)](Stream stream) mutable {
                                 const Uncancellable readsAnyway;
                                 std::string got(100, '\0');
                                 std::error_code error;
                                 got.resize(stream.read(got, 0s, error));
                                 far = std::move(stream);
                                 text.setValue(error ? "(nothing)" : got);
                               });
    return future;
  }

  /// Calls `send` while a thread waits to start, and returns what is read. A thread may start for
  /// an old event with nothing to read, and another then takes its place, as in a server.
  std::string readAfter(const std::function<void()>& send) {
    auto got = readWhenReadable();
    for (; thread.joinFor(5ms); got = readWhenReadable()) EXPECT_EQ(got.get(), "(nothing)");
    send();
    const std::string text = got.get();
    return text == "(nothing)" ? readWhenReadable().get() : text;
  }

  VirtualThread thread;
};

INSTANTIATE_FOR_EACH_KIND(WhenReadable);

TEST_P(WhenReadable, StartsForBytesAndForTheEndAndNotBefore) {
  for (const std::string text : {"one", "two"})
    EXPECT_EQ(readAfter([&] { near.writeAll(text); }), text);
  EXPECT_EQ(readAfter([&] { near.shutdownWrite(); }), "");
  EXPECT_EQ(readWhenReadable().get(), "");
}

TEST_P(WhenReadable, StartsForWhatAnEarlierReadHasLeft) {
  near.writeAll("ab");
  std::string letter(1, '-');
  far.readExact(letter);
  EXPECT_EQ(readWhenReadable().get(), "b");
}

TEST_P(WhenReadable, StartsForASecondWriteThatCameWithTheFirst) {
  near.writeAll("a");
  near.writeAll("b");
  std::string letter(1, '-');
  far.readExact(letter);
  EXPECT_EQ(readWhenReadable().get(), "b");
}

TEST_P(WhenReadable, StartsAtTheDeadlineWhenCancelledAndWhenClosed) {
  int starts = 0;
  for (const Deadline soon = 5ms; !soon.passed(); ++starts)
    EXPECT_EQ(readWhenReadable(soon).get(), "(nothing)");
  EXPECT_LE(starts, 3) << "only old events start it early";
  auto got = readWhenReadable(1h);
  thread.cancel();
  EXPECT_EQ(got.get(), "(nothing)");
  far.close();
  EXPECT_EQ(readWhenReadable().get(), "(nothing)");
  far = {};
  EXPECT_EQ(readWhenReadable().get(), "(nothing)");
}

TEST_P(WhenReadable, StartsOnceWhenBytesTheDeadlineAndACancellationRace) {
  for (int round = 0; round < rounds(500); ++round) {
    auto writer = async([&] { near.writeAll("x"); });
    auto got = readWhenReadable(round % 2 ? Deadline(round % 50 * 1us) : Deadline());
    if (round % 3 == 0) thread.cancel();
    const std::string text = got.get();
    ASSERT_EQ(text == "(nothing)" ? readSome(far) : text, "x");
    writer.get();
  }
}

}  // namespace
}  // namespace weft::test
