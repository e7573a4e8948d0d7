#include <csignal>
#include <random>

#include "support/descriptors.hpp"
#include "support/full_pool.hpp"
#include "support/loopback.hpp"

namespace weft::test {
namespace {

class Files : public testing::Test {
 protected:
  Scratch scratch;
  std::string path = scratch / "file";
};

void dropFromCache(File& file) {
  file.sync();
  posix_fadvise(file.nativeHandle(), 0, 0, POSIX_FADV_DONTNEED);
}

TEST_F(Files, AreWrittenAndReadAtOffsetsFromBothKindsOfThread) {
  auto scenario = [&] {
    const std::string text = numbered(300'000);
    File file = File::open(path, OpenMode::replace);
    EXPECT_EQ(file.writeAt(10, text, 1h), text.size());
    EXPECT_EQ(file.writeAt(0, ""), 0U);
    dropFromCache(file);
    std::string back(text.size() + 50, '-');
    EXPECT_EQ(File::open(path).readAt(0, back, 1h), text.size() + 10);
    EXPECT_TRUE(back.starts_with(std::string(10, '\0') + text));
    EXPECT_EQ(file.readAt(1U << 30, back), 0U);
    const FileStatus status = file.stat();
    EXPECT_EQ(status.size, text.size() + 10);
    EXPECT_LT(std::chrono::abs(status.modified - std::chrono::system_clock::now()), 1h);
    EXPECT_EQ(status.permissions,
              static_cast<unsigned>(std::filesystem::status(path).permissions()));
  };
  scenario();
  onVirtual(scenario);
}

TEST_F(Files, EachModeDoesWhatItSays) {
  onVirtual([&] {
    EXPECT_EQ(codeOf([&] { File::open(path, OpenMode::update); }),
              std::errc::no_such_file_or_directory);
    File::open(path, OpenMode::createNew).writeAt(0, "text");
    EXPECT_EQ(codeOf([&] { File::open(path, OpenMode::createNew); }), std::errc::file_exists);
    EXPECT_EQ(File::open(path, OpenMode::create).stat().size, 4U);
    EXPECT_EQ(File::open(path, OpenMode::update).writeAt(4, "s"), 1U);
    EXPECT_EQ(File::open(path, OpenMode::replace).stat().size, 0U);
  });
}

TEST_F(Files, FailuresNameTheOperationAndThePath) {
  auto failure = [](const std::function<void()>& call) {
    return messageOf<std::system_error>(call);
  };
  onVirtual([&] {
    EXPECT_TRUE(
        contains(failure([&] { File::open(path); }), "open \"" + path + "\": No such file"));
    EXPECT_TRUE(contains(failure([&] { File::open(scratch / ""); }), "Is a directory"));
    EXPECT_EQ(codeOf([&] { File::open(path + '\0' + "x", OpenMode::create); }),
              std::errc::invalid_argument);
    mkfifo((scratch / "fifo").c_str(), 0600);
    EXPECT_EQ(codeOf([&] { File::open(scratch / "fifo"); }), IoError::notARegularFile);
    checked(symlink("fifo", (scratch / "link").c_str()));
    EXPECT_EQ(codeOf([&] { File::open(scratch / "link"); }), IoError::notARegularFile);
    File file = File::open(path, OpenMode::create);
    EXPECT_EQ(codeOf([&] { file.writeAt(UINT64_MAX, "x"); }), std::errc::invalid_argument);
    EXPECT_TRUE(
        contains(failure([&] { File::open(path).writeAt(3, "x"); }), "at 3 after 0 of 1 bytes"));
    file.close();
    EXPECT_EQ(codeOf([&] { file.sync(); }), std::errc::bad_file_descriptor);
    EXPECT_EQ(codeOf([] { File().stat(); }), std::errc::bad_file_descriptor);
  });
}

TEST_F(Files, TinyDeadlinesAndCancellationsLeakNothingAndWriteToNoBufferLate) {
  const std::string text = numbered(1 << 18);
  File file = File::open(path, OpenMode::create);
  file.writeAt(0, text);
  static_cast<void>(runtimeStats());
  const auto descriptorsBefore = openDescriptors();
  inParallel(8, [&](int index) {
    std::minstd_rand random(index + 1);
    auto briefly = [&](const std::function<void(Deadline)>& call) {
      const Deadline soon = random() % 100 * 1us;
      const std::error_code error =
          codeOf([&] { random() % 2 ? call(soon) : withTimeout(soon, [&] { call({}); }); });
      EXPECT_TRUE(!error || error == std::errc::timed_out) << error.message();
      return !error;
    };
    for (int round = 0; round < rounds(150); ++round) {
      const std::string name = scratch / (std::to_string(index) + '-' + std::to_string(round));
      const bool made =
          briefly([&](Deadline deadline) { File::open(name, OpenMode::createNew, deadline); });
      EXPECT_EQ(std::filesystem::exists(name), made);

      if (round % 20 == 0) dropFromCache(file);
      std::string back(4096, '-');
      const std::size_t at = random() % 60 * 4096;
      const bool read = briefly([&](Deadline deadline) { file.readAt(at, back, deadline); });
      const std::string atReturn = back;
      this_thread::sleepFor(200us);
      EXPECT_TRUE(back == atReturn && (!read || back == text.substr(at, back.size())));
    }
  });
  // The monitor may have one for a moment.
  awaitState([&] { return openDescriptors() <= descriptorsBefore; });
}

TEST_F(Files, ACloseUnderAWriteLeavesTheNextFileAlone) {
  File::open(scratch / "next", OpenMode::create);
  for (int round = 0; round < rounds(200); ++round) {
    File file = File::open(path, OpenMode::create);
    const auto writer = startVirtual([&] {
      // With a deadline, another thread makes the call.
      for (std::error_code closed; !closed;) file.writeAt(0, "x", 1h, closed);
    });
    awaitParked(writer);
    file.close();
    const File next = File::open(scratch / "next", OpenMode::update);
    writer.join();
  }
  EXPECT_EQ(std::filesystem::file_size(scratch / "next"), 0U);
}

// A lease makes the open wait in the kernel, as a slow disk would.
TEST_F(Files, AnOpenThatWaitsOnTheRingCanBeTakenBack) {
  if (runtimeStats().ioMode != IoMode::uring) GTEST_SKIP() << "a pool thread's call cannot";
  std::signal(SIGIO, SIG_IGN);
  const Fd holder(open(path.c_str(), O_RDONLY | O_CREAT, 0600));
  checked(fcntl(holder, F_SETLEASE, F_RDLCK));
  EXPECT_EQ(codeOf([&] { File::open(path, OpenMode::update, 5ms); }), std::errc::timed_out);
  const auto opener =
      startVirtual([&] { EXPECT_THROW(File::open(path, OpenMode::update), Cancelled); });
  awaitParked(opener);
  opener.cancel();
  opener.join();
}

TEST(FileCalls, NeedNoThreadThatBlockingCallsCanTake) {
  inFreshProcess([] {
    const Scratch scratch;
    whileBlockingPoolIsFull(
        [&] { onVirtual([&] { File::open(scratch / "file", OpenMode::create).sync(); }); });
  });
}

}  // namespace
}  // namespace weft::test
