#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>

#include <map>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

// Blocks in each write. Keeps the thread ids, as the pattern prints them, by the message's text.
class SlowSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  SlowSink() { set_pattern("%t"); }

  std::map<std::string, Strings> idsByText;

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t id;
    formatter_->format(message, id);
    blockBriefly();
    idsByText[{message.payload.begin(), message.payload.end()}].emplace_back(id.begin(), id.end());
  }
  void flush_() override {}
};

class Spdlog : public OnBothKinds {
 protected:
  static constexpr int linesEach = 3;

  static void logFromAll(spdlog::logger& logger) {
    Meeting allAlive(threadCount);
    onThreads(threadCount, [&](int index) {
      for (int line = 0; line < linesEach; ++line) {
        logger.info(std::to_string(index));
        allAlive.attend();
      }
    });
  }

  static void expectOneIdForEachThread(const SlowSink& sink) {
    Strings firstIds;
    for (const auto& [text, ids] : sink.idsByText) {
      EXPECT_EQ(ids, Strings(linesEach, ids.front())) << "from thread " << text;
      firstIds.push_back(ids.front());
    }
    EXPECT_EQ(countDistinct(firstIds), threadCount);
  }
};
RUN_ON_BOTH_KINDS(Spdlog);

TEST_P(Spdlog, ThreadIdsDifferAndStayWithTheirThread) {
  const auto sink = std::make_shared<SlowSink>();
  spdlog::logger logger("test", sink);
  logFromAll(logger);
  expectOneIdForEachThread(*sink);
}

TEST_P(Spdlog, ThreadsWaitForRoomInAnAsynchronousLoggersQueue) {
  const auto sink = std::make_shared<SlowSink>();
  {
    // Its destructor waits until the queue is empty.
    const auto writer = std::make_shared<spdlog::details::thread_pool>(/*q_max_items=*/4, 1);
    logFromAll(*std::make_shared<spdlog::async_logger>("test", sink, writer));
  }
  expectOneIdForEachThread(*sink);
}

}  // namespace
}  // namespace weft::test
