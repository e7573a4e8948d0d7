// TCP answers data that a closed socket has not read, or that comes later, with a reset, and drops
// what it has yet to deliver. TLS sends records that the program knows nothing of: session tickets,
// and the peer's farewell. These must not cost it the end of what it wrote.

#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>

#include "sched/src/base/kernel.hpp"
#include "socket.hpp"

namespace weft::detail {

// A peer that has sent more than this is sending the program's data, and should get its reset.
void discardLastRecords(Socket& socket) noexcept {
  constexpr int maxReads = 16;
  std::array<char, 1024> dropped{};
  const auto receive = [&dropped](int own) {
    return systemCall(SYS_recvfrom, own, dropped.data(), dropped.size(), MSG_DONTWAIT, 0, 0);
  };
  for (int reads = 0; reads < maxReads; ++reads) {
    if (socket.withDescriptor(receive) <= 0) return;
  }
}

// A filter's result is the length to which a packet is cut, but TCP keeps its header. So the peer's
// acknowledgements still count. A FIN beyond the missing bytes would cause a reset too, so it is
// dropped whole. The filter goes once all has been acknowledged.
void ignoreLaterRecords(Socket& socket, AtRisk bytes) noexcept {
  if (!std::holds_alternative<Endpoint>(socket.address())) return;  // A Unix peer has the bytes.
  socket.withDescriptor([bytes](int own) {
    int count = 0;
    systemCall(SYS_ioctl, own, bytes == AtRisk::unsent ? SIOCOUTQNSD : SIOCOUTQ, &count);
    if (count == 0) return 0L;
    constexpr std::uint32_t offsetOfFlags = 13;
    std::array<sock_filter, 4> program{{
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetOfFlags),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_FIN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, 1),
    }};
    const sock_fprog filter{.len = program.size(), .filter = program.data()};
    return systemCall(SYS_setsockopt, own, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
  });
}

}  // namespace weft::detail
