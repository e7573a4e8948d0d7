#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>

#include "both_kinds.hpp"

namespace weft::test {
namespace {

namespace asio = boost::asio;

class Asio : public OnBothKinds {};
RUN_ON_BOTH_KINDS(Asio);

// Asio links the frames of a thread's calls of run() into a list that starts in a thread_local.
TEST_P(Asio, EachThreadRunsAContextOfItsOwn) {
  constexpr int tickCount = 4;
  std::vector<asio::io_context> contexts(threadCount);
  Meeting inHandlers(threadCount);
  onThreads(threadCount, [&](int index) {
    asio::io_context& context = contexts[index];
    asio::steady_timer timer(context);
    int ticks = 0;
    std::function<void(boost::system::error_code)> tick = [&](boost::system::error_code error) {
      EXPECT_FALSE(error);
      inHandlers.attend();
      for (int other = 0; other < threadCount; ++other) {
        EXPECT_EQ(contexts[other].get_executor().running_in_this_thread(), other == index);
      }
      if (++ticks == tickCount) return;
      timer.expires_after(1ms);
      timer.async_wait(tick);
    };
    asio::post(context, [&] { tick({}); });
    context.run();
    EXPECT_EQ(ticks, tickCount);
    EXPECT_FALSE(context.get_executor().running_in_this_thread());
  });
}

// dispatch() runs a handler at once if it takes the calling thread to be in the strand already.
TEST_P(Asio, BlockingHandlersInAStrandExcludeEachOther) {
  constexpr int handlersEach = 3;
  asio::io_context context;
  const auto strand = asio::make_strand(context);
  SlowCounter counter;
  Meeting inHandlers(threadCount);
  for (int i = 0; i < threadCount; ++i) {
    asio::post(context, [&] {
      inHandlers.attend();
      for (int round = 0; round < handlersEach; ++round) {
        EXPECT_FALSE(strand.running_in_this_thread());
        asio::dispatch(strand, [&] {
          counter.increment();
          EXPECT_TRUE(strand.running_in_this_thread());
        });
        blockBriefly();
      }
    });
  }
  onThreads(threadCount, [&](int) { context.run(); });
  EXPECT_EQ(counter.value(), threadCount * handlersEach);
}

}  // namespace
}  // namespace weft::test
