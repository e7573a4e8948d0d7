// Queues, channels and select.

#include <array>
#include <atomic>
#include <utility>
#include <weft/select.hpp>

#include "bounded_queue.hpp"
#include "workload.hpp"

namespace everyday {
namespace {

// Each sender sends the numbers below `rounds`, and the receivers share the items equally.
Timing deliver(long rounds, int senders, int receivers, auto send, auto receive) {
  std::atomic<long> total = 0;
  const auto elapsed = timeThreads(senders + receivers, [&](int thread) {
    if (thread < senders) {
      for (long round = 0; round < rounds; ++round) send(thread, round);
      return;
    }
    long sum = 0;
    for (long i = 0; i < rounds * (senders / receivers); ++i) sum += receive();
    total += sum;
  });
  check(total == senders * (rounds * (rounds - 1) / 2), "each item arrives once");
  return {elapsed, senders * rounds};
}

template <class Queue>
Timing passItems(long rounds, int senders, int receivers, std::size_t capacity) {
  Queue queue(capacity);
  return deliver(
      rounds, senders, receivers, [&](int, long item) { queue.send(item); },
      [&] { return queue.receive().value(); });
}

template <std::size_t... Index>
Timing selectItems(long rounds, int senders, std::index_sequence<Index...> /*channels*/) {
  constexpr std::size_t capacity = 16;
  std::array channels{(static_cast<void>(Index), weft::Channel<long>(capacity))...};
  return deliver(
      rounds, senders, 1,
      [&](int sender, long item) { channels[sender % channels.size()].send(item); },
      [&] {
        long got = 0;
        weft::select(weft::onReceive(channels[Index],
                                     [&](std::optional<long> item) { got = item.value(); })...);
        return got;
      });
}

template <std::size_t Channels>
Timing selectAmong(long rounds, int senders) {
  return selectItems(rounds, senders, std::make_index_sequence<Channels>());
}

void addQueue(int senders, int receivers, std::size_t capacity) {
  constexpr double goal = 0.5;
  const std::string name =
      named("queue-of-" + std::to_string(capacity), senders) + ':' + std::to_string(receivers);
  add(name, "std", with(passItems<BoundedQueue<long>>, senders, receivers, capacity), goal);
  add(name, "weft", with(passItems<weft::Channel<long>>, senders, receivers, capacity), goal);
}

}  // namespace

void addQueues() {
  addQueue(1, 1, 1);
  addQueue(4, 4, 16);
  addQueue(64, 1, 128);
  addQueue(256, 16, 1024);
  add("select-2/2", "weft", with(selectAmong<2>, 2));
  add("select-8/64", "weft", with(selectAmong<8>, 64));
}

}  // namespace everyday
