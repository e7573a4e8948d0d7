// The `serve` workload with no threads at all, for the floor.

#include <sys/epoll.h>

#include <array>
#include <span>

#include "plain_server.hpp"

int main() {
  const int listener = listenAndSayWhere();
  const int set = epoll_create1(0);
  auto watch = [set](int socket) {
    epoll_event event{EPOLLIN, {.fd = socket}};
    epoll_ctl(set, EPOLL_CTL_ADD, socket, &event);
  };
  watch(listener);
  std::array<char, 1024> request{};
  for (std::array<epoll_event, 256> events{};;) {
    const int count = epoll_wait(set, events.data(), events.size(), -1);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      if (event.data.fd == listener) {
        watch(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK));
      } else if (read(event.data.fd, request.data(), request.size()) > 0) {
        send(event.data.fd, reply.data(), reply.size(), MSG_NOSIGNAL);
      } else {
        close(event.data.fd);
      }
    }
  }
}
