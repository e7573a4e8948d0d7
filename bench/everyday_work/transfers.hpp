#pragma once

// Workloads for any kind of connection. `connect()` returns a pair of ends, each of which has
// `send(text)` and `receive(buffer)` that transfer all of their argument.

#include <string>
#include <vector>
#include <weft/stream.hpp>

#include "workload.hpp"

namespace everyday {

inline constexpr std::size_t echoSize = 64;
inline constexpr std::size_t bulkSize = 64 * 1024;

struct StreamEnd {
  void send(const std::string& text) { stream.writeAll(text); }
  void receive(std::string& buffer) { stream.readExact(buffer); }

  weft::Stream stream;
};

/// Fills the buffer by calls of `read(data, size)`.
void fillBy(std::string& buffer, auto read) {
  for (std::size_t done = 0; done < buffer.size();) {
    const long count = read(buffer.data() + done, buffer.size() - done);
    check(count > 0, "reading");
    done += count;
  }
}

/// One end sends numbered messages. If `echoed`, it waits for the other to send each one back.
template <class Connect>
Timing exchange(long rounds, int pairs, std::size_t size, bool echoed, Connect connect) {
  struct Pair {
    std::invoke_result_t<Connect> ends;
    std::string nearBuffer;
    std::string farBuffer;
  };
  std::vector<Pair> all;
  all.reserve(pairs);
  for (int i = 0; i < pairs; ++i)
    all.push_back({connect(), std::string(size, '.'), std::string(size, '.')});
  return repeatInPairs(
      pairs, rounds,
      [&](int index, long round) {
        Pair& pair = all[index];
        pair.nearBuffer.back() = static_cast<char>(round);
        pair.ends.first.send(pair.nearBuffer);
        if (!echoed) return;
        pair.ends.first.receive(pair.nearBuffer);
        check(pair.nearBuffer.back() == static_cast<char>(~round), "the answer is to this message");
      },
      [&](int index, long round) {
        Pair& pair = all[index];
        pair.ends.second.receive(pair.farBuffer);
        check(pair.farBuffer.back() == static_cast<char>(round), "messages come in order");
        pair.farBuffer.back() = static_cast<char>(~round);
        if (echoed) pair.ends.second.send(pair.farBuffer);
      });
}

Workload echoes(int pairs, auto connect) {
  return [=](long rounds) { return exchange(rounds, pairs, echoSize, true, connect); };
}

Workload bulk(int pairs, auto connect) {
  return [=](long rounds) { return exchange(rounds, pairs, bulkSize, false, connect); };
}

}  // namespace everyday
