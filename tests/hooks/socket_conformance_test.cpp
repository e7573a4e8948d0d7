#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "stage.hpp"

namespace weft::test {
namespace {

constexpr timeval briefly{0, 5000};

void awaitEvent(int descriptor, short event) {
  pollfd entry{descriptor, event, 0};
  poll(&entry, 1, -1);
}

void reset(Fd& socket) {
  setOption(socket, SO_LINGER, linger{1, 0});
  socket.close();
}

// One byte, with or without a descriptor.
struct Message {
  explicit Message(int passed = -1) {
    if (passed < 0) return;
    *CMSG_FIRSTHDR(&header) = {CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &passed, sizeof passed);
    piece.iov_len = 1;
  }

  std::string text = "--------";
  iovec piece{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &piece, 1, control.data(), control.size(), 0};
};

TEST(Conforms, ReceiveFlags) {
  conforms([](Stage& stage) {
    const Ends ends = tcpEnds();
    const int near = ends.near;
    const int far = ends.far;
    std::string text(8, '-');
    NOTE(recv(near, text.data(), 8, MSG_DONTWAIT));
    NOTE(recv(near, text.data(), 8, MSG_OOB));
    NOTE(recv(near, text.data(), 8, MSG_ERRQUEUE));
    NOTE_WAITING(put(far, "ab"), recv(near, text.data(), 8, MSG_PEEK));
    NOTE(recv(near, text.data(), 8, MSG_PEEK | MSG_WAITALL | MSG_DONTWAIT));
    NOTE_WAITING(put(far, "cd"), recv(near, text.data(), 4, MSG_PEEK | MSG_WAITALL));
    NOTE_WAITING(put(far, "e"); put(far, "fghi"), recv(near, text.data(), 8, MSG_WAITALL));
    NOTE(text);
    NOTE_WAITING(shutdown(far, SHUT_WR), recv(near, text.data(), 8, MSG_PEEK | MSG_WAITALL));
    NOTE(recv(near, text.data(), 8, MSG_WAITALL));
    NOTE(recv(near, text.data(), 8, MSG_WAITALL));
  });
}

TEST(Conforms, WaitAllLeavesAResetForTheNextCall) {
  conforms([](Stage& stage) {
    Ends ends = tcpEnds();
    std::string text(8, '-');
    put(ends.far, "abc");
    awaitEvent(ends.near, POLLIN);
    NOTE_WAITING(reset(ends.far), recv(ends.near, text.data(), 8, MSG_WAITALL));
    NOTE(recv(ends.near, text.data(), 8, 0));
    NOTE(recv(ends.near, text.data(), 8, 0));
    NOTE(send(ends.near, "x", 1, MSG_NOSIGNAL));
  });
}

TEST(Conforms, Timeouts) {
  std::string text = moreThanAnyBuffer();
  conforms([&](Stage& stage) {
    const Ends ends = tcpEnds();
    setOption(ends.near, SO_RCVTIMEO, briefly);
    setOption(ends.near, SO_SNDTIMEO, briefly);
    const auto start = std::chrono::steady_clock::now();
    NOTE(read(ends.near, text.data(), 8));
    // The kernel counts its own timeout in ticks, which can come late and all at once.
    EXPECT_TRUE(!this_thread::isVirtual() || std::chrono::steady_clock::now() - start >= 4ms);
    put(ends.far, "abc");
    awaitEvent(ends.near, POLLIN);
    NOTE(recv(ends.near, text.data(), 8, MSG_WAITALL | MSG_PEEK));
    NOTE(recv(ends.near, text.data(), 8, MSG_WAITALL));
    NOTE(send(ends.near, text.data(), text.size(), 0) < std::ssize(text));

    const Ends local = unixEnds();
    setOption(local.near, SO_SNDTIMEO, briefly);
    NOTE(send(local.near, text.data(), text.size(), MSG_DONTWAIT));
    NOTE(send(local.near, text.data(), text.size(), MSG_DONTWAIT));
    NOTE(write(local.near, text.data(), 8));

    Listening listener;
    setOption(listener.socket, SO_RCVTIMEO, briefly);
    NOTE(accept(listener.socket, nullptr, nullptr));
  });
}

TEST(Conforms, PassedDescriptors) {
  conforms([](Stage& stage) {
    const Ends ends = unixEnds();
    const Message out(STDERR_FILENO);
    Message in;
    put(ends.far, "ab");
    NOTE_WAITING(sendmsg(ends.far, &out.header, 0), recvmsg(ends.near, &in.header, MSG_WAITALL));
    NOTE(std::tuple(in.text, in.header.msg_controllen, in.header.msg_iovlen, in.piece.iov_len));
    int passed = -1;
    std::memcpy(&passed, CMSG_DATA(CMSG_FIRSTHDR(&in.header)), sizeof passed);
    NOTE(close(passed));

    // However many parts it is sent in, the descriptor goes once.
    Message large(STDERR_FILENO);
    std::string text(2'000'000, 'x');
    large.piece = {text.data(), text.size()};
    int arrivals = 0;
    auto drain = [&] {
      std::string room(text.size(), '\0');
      for (std::size_t left = text.size(); left > 0;) {
        msghdr noRoomForIt{nullptr, 0, &(in.piece = {room.data(), left}), 1, nullptr, 0, 0};
        left -= recvmsg(ends.near, &noRoomForIt, 0);
        arrivals += noRoomForIt.msg_flags & MSG_CTRUNC ? 1 : 0;
      }
    };
    NOTE_WAITING(drain(), sendmsg(ends.far, &large.header, 0));
    NOTE(arrivals);
  });
}

TEST(Conforms, Datagrams) {
  conforms([](Stage& stage) {
    Bound receiver(AF_INET, SOCK_DGRAM);
    Bound sender(AF_INET, SOCK_DGRAM);
    auto post = [&](std::string_view text) {
      return sendto(sender.socket, text.data(), text.size(), 0, receiver.address(), receiver.size);
    };
    std::string text(4, '-');
    sockaddr_storage from{};
    socklen_t size = sizeof from;
    NOTE_WAITING(post("too long"), recvfrom(receiver.socket, text.data(), 4, MSG_TRUNC,
                                            reinterpret_cast<sockaddr*>(&from), &size));
    NOTE(size == sender.size && std::memcmp(&from, &sender.storage, size) == 0);
    NOTE_WAITING(post("ab"), recv(receiver.socket, text.data(), 4, MSG_WAITALL));
    NOTE_WAITING(post(""), read(receiver.socket, text.data(), 4));
    NOTE(post(std::string(70'000, 'x')));
    NOTE(send(sender.socket, "x", 1, 0));
    NOTE_WAITING(shutdown(receiver.socket, SHUT_RD), recv(receiver.socket, text.data(), 4, 0));

    receiver.connect(sender.socket);
    receiver.connect(receiver.socket);  // It now refuses all others, and still keeps its port.
    NOTE_WAITING(post("x"), recv(sender.socket, text.data(), 4, 0));
  });
}

TEST(Conforms, SeveralMessagesInOneCall) {
  conforms([](Stage& stage) {
    const Ends ends = unixEnds(SOCK_DGRAM);
    std::array<char, 4> text{};
    iovec piece{text.data(), text.size()};
    std::array<mmsghdr, 3> messages{};
    messages.fill({{nullptr, 0, &piece, 1, nullptr, 0, 0}, 0});
    NOTE(sendmmsg(ends.far, messages.data(), 2, 0));
    NOTE_WAITING(put(ends.far, "x"), recvmmsg(ends.near, messages.data(), 3, 0, nullptr));
    NOTE(std::pair(messages[1].msg_len, messages[2].msg_len));
    NOTE_WAITING(put(ends.far, "x"),
                 recvmmsg(ends.near, messages.data(), 3, MSG_WAITFORONE, nullptr));
    NOTE(recvmmsg(ends.near, messages.data(), 3, MSG_DONTWAIT, nullptr));
  });
}

TEST(Conforms, ADatagramWaitsForRoomAtAUnixAddress) {
  conforms([](Stage& stage) {
    Bound receiver(AF_UNIX, SOCK_DGRAM);
    const Fd sender(socket(AF_UNIX, SOCK_DGRAM, 0));
    auto post = [&](int flags) {
      return sendto(sender, "x", 1, flags, receiver.address(), receiver.size);
    };
    std::size_t queued = 0;
    while (post(MSG_DONTWAIT) == 1) ++queued;
    NOTE_WAITING(take(receiver.socket, queued), post(0));
  });
}

TEST(Conforms, Accept) {
  for (const int family : {AF_INET, AF_UNIX}) {
    conforms([family](Stage& stage) {
      Listening listener(family);
      auto flagsOf = [](const Fd& fd) { return std::pair(fcntl(fd, F_GETFL), fcntl(fd, F_GETFD)); };
      sockaddr_storage peer{};
      socklen_t size = sizeof peer;
      NOTE_WAITING(listener.connected(),
                   flagsOf(Fd(accept(listener.socket, reinterpret_cast<sockaddr*>(&peer), &size))));
      NOTE(std::pair(peer.ss_family, size));
      const Fd client = listener.connected();
      NOTE(accept4(listener.socket, nullptr, nullptr, 1));
      NOTE(flagsOf(Fd(accept4(listener.socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK))));
      NOTE(accept(client, nullptr, nullptr));
      NOTE(accept(Bound(family, SOCK_DGRAM).socket, nullptr, nullptr));
      NOTE(accept(pipeEnds().near, nullptr, nullptr));
      NOTE(accept(-1, nullptr, nullptr));
      setNonBlocking(listener.socket);
      NOTE(accept(listener.socket, nullptr, nullptr));
      setNonBlocking(listener.socket, false);
      NOTE_WAITING(shutdown(listener.socket, SHUT_RDWR), accept(listener.socket, nullptr, nullptr));
    });
  }
}

TEST(Conforms, Connect) {
  for (const int family : {AF_INET, AF_UNIX}) {
    conforms([family](Stage& stage) {
      Listening listener(family, 0);
      const Fd first(socket(family, SOCK_STREAM, 0));
      NOTE(Bound(family).connect(first));
      NOTE(connect(first, listener.address(), 1));
      NOTE(listener.connect(first));
      if (family != AF_UNIX) NOTE(listener.connect(first));
      NOTE(fcntl(first, F_GETFL));
      NOTE(listener.connect(pipeEnds().near));

      // The queue is full now.
      awaitEvent(listener.socket, POLLIN);
      const Fd late(socket(family, SOCK_STREAM, 0));
      setOption(late, SO_SNDTIMEO, briefly);
      NOTE(listener.connect(late));
      NOTE(listener.connect(late));
      NOTE(listener.connect(Fd(socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0))));
      if (family != AF_UNIX) return;  // TCP would ask again only after a second.
      NOTE_WAITING(listener.accepted(), listener.connect(Fd(socket(family, SOCK_STREAM, 0))));
    });
  }
}

}  // namespace
}  // namespace weft::test
