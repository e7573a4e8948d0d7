// Children and name lookups.

#include <netdb.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "child.hpp"
#include "stage.hpp"

namespace weft::test {
namespace {

TEST(Conforms, WaitingForAChild) {
  const std::vector<std::function<pid_t(pid_t, int*)>> ways{
      [](pid_t child, int* status) { return waitpid(child, status, 0); },
      [](pid_t child, int* status) { return waitpid(child, status, WUNTRACED); },
      [](pid_t child, int* status) { return wait4(child, status, 0, nullptr); },
      [](pid_t, int* status) { return waitpid(0, status, 0); },
      [](pid_t, int* status) { return wait(status); },
      [](pid_t, int* status) { return wait3(status, 0, nullptr); },
      [](pid_t child, int* status) {
        siginfo_t facts{};
        if (waitid(P_PID, child, &facts, WEXITED) != 0) return -1;
        *status = facts.si_status;
        return facts.si_pid;
      }};
  conforms([&](Stage& stage) {
    for (const auto& way : ways) {
      Shell shell("read line; exit 3");
      int status = 0;
      NOTE(waitpid(shell.id, &status, WNOHANG));
      NOTE(waitpid(shell.id, &status, 1 << 20));
      NOTE_WAITING(shell.input.far.close(), way(shell.id, &status) == shell.id);
      NOTE(status);
      NOTE(way(shell.id, &status));
    }
    const Shell shell("read line");
    int status = 0;
    NOTE_WAITING(kill(shell.id, SIGSTOP), waitpid(shell.id, &status, WUNTRACED) == shell.id);
    NOTE(status);
    NOTE_WAITING(kill(shell.id, SIGKILL), waitpid(shell.id, &status, 0) == shell.id);
    NOTE(status);
  });
}

TEST(Conforms, CommandsAndTheirSignalMasks) {
  conforms([](Stage& stage) {
    const Scratch scratch;
    const std::string path = scratch / "mask";
    const std::string save = "exec grep SigBlk /proc/self/status >" + path;
    auto saved = [&] { return take(Fd(open(path.c_str(), O_RDONLY)), 100); };
    NOTE(system("exit 4"));
    NOTE(system(save.c_str()));
    NOTE(saved());
    NOTE(pclose(popen(save.c_str(), "w")));
    NOTE(saved());

    // A shell may clear the mask itself.
    const Fd output(open(path.c_str(), O_WRONLY | O_TRUNC));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const std::array<const char*, 4> arguments{"grep", "SigBlk", "/proc/self/status", nullptr};
    pid_t child = 0;
    EXPECT_EQ(0, posix_spawnp(&child, "grep", &actions, nullptr,
                              const_cast<char* const*>(arguments.data()), environ));
    posix_spawn_file_actions_destroy(&actions);
    waitpid(child, nullptr, 0);
    NOTE(saved());
  });
}

// None of these goes beyond /etc/hosts and /etc/services. libc leaves errno as it happens to.
TEST(Conforms, Lookups) {
  auto addresses = [](const char* host, const char* service, int flags) {
    const addrinfo hints{flags, AF_INET, SOCK_STREAM, 0, 0, nullptr, nullptr, nullptr};
    addrinfo* first = nullptr;
    Strings all{std::to_string(getaddrinfo(host, service, &hints, &first))};
    for (const addrinfo* entry = first; entry; entry = entry->ai_next) {
      all.emplace_back(reinterpret_cast<char*>(entry->ai_addr), entry->ai_addrlen);
      all.emplace_back(entry->ai_canonname ? entry->ai_canonname : "");
    }
    if (first) freeaddrinfo(first);
    errno = EDOM;
    return all;
  };
  auto names = [](socklen_t size, socklen_t hostRoom, int flags) {
    const sockaddr_in address{AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {}};
    std::array<char, 64> host{};
    std::array<char, 64> service{};
    const int result = getnameinfo(reinterpret_cast<const sockaddr*>(&address), size, host.data(),
                                   hostRoom, service.data(), service.size(), flags);
    errno = EDOM;
    return result != 0 ? Strings{gai_strerror(result)} : Strings{host.data(), service.data()};
  };
  conforms([&](Stage& stage) {
    NOTE(addresses("localhost", "80", AI_CANONNAME));
    NOTE(addresses("127.0.0.1", "no-such-service", 0));
    NOTE(addresses("localhost", "80", AI_NUMERICHOST));
    NOTE(addresses(nullptr, "80", AI_PASSIVE));
    NOTE(addresses(nullptr, nullptr, 0));
    NOTE(names(sizeof(sockaddr_in), 64, 0));
    NOTE(names(sizeof(sockaddr_in), 64, NI_NUMERICHOST | NI_NUMERICSERV));
    NOTE(names(sizeof(sockaddr_in), 0, 0));
    NOTE(names(sizeof(sockaddr_in), 2, 0));
    NOTE(names(3, 64, 0));
  });
}

}  // namespace
}  // namespace weft::test
