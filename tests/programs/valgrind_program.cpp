// A user's program for Valgrind. With an argument it has a bug.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <weft/child_process.hpp>
#include <weft/file.hpp>
#include <weft/latch.hpp>
#include <weft/scope.hpp>
#include <weft/tcp_listener.hpp>
#include <weft/this_thread.hpp>
#include <weft/thread_dump.hpp>
#include <weft/virtual_thread.hpp>

using namespace std::chrono_literals;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// Each round uses the stacks of the one before, in which some bytes were never initialised.
void useOwnVariables() {
  for (int round = 0; round < 3; ++round) {
    weft::Scope scope;
    for (int i = 0; i < 10; ++i) {
      scope.fork([text = std::string(50, static_cast<char>('a' + i))] {
        thread_local std::array<char, 10'000> large;
        thread_local std::string own;
        require(large[5000] == 0);
        auto* unset = static_cast<volatile char*>(std::malloc(1));
        large[5000] = *unset;
        std::free(const_cast<char*>(unset));
        own += text;
        try {
          throw std::string(text);
        } catch (const std::string&) {
          weft::this_thread::sleepFor(1ms);
        }
        require(own == text);
      });
    }
    scope.join();
  }
}

void useSocketsAndFiles() {
  auto listener = weft::TcpListener::bind("127.0.0.1:0");
  const auto server = weft::startVirtual([&] { listener.accept().writeAll("x"); });
  char byte;
  weft::TcpStream::connect("127.0.0.1:" + std::to_string(listener.port())).read({&byte, 1});
  require(byte == 'x');
  server.join();

  auto file = weft::File::open("notes", weft::OpenMode::replace, 1h);
  file.writeAt(0, "y", 1h);
  file.sync();
  char back;
  const int descriptor = open("notes", O_RDONLY);
  require(read(descriptor, &back, 1) == 1 && back == 'y' && close(descriptor) == 0);
  require(weft::waitForChild(weft::startChild({"true"})).succeeded());
}

void leaveThreadParked() {
  static weft::Latch parked(1);
  weft::startVirtual("sleeper", [] {
    const std::string onlyOnThisStack(100, 'x');
    thread_local const std::string onlyInThisThread(100, 'y');
    parked.countDown();
    weft::this_thread::sleepFor(1h);
  });
  parked.wait();
}

[[gnu::noinline]] void plantedBugs() {
  auto* volatile freed = new int(1);
  delete freed;
  weft::this_thread::sleepFor(1ms);
  std::printf("%d\n", *freed != 0);
  volatile int* volatile unset = static_cast<int*>(alloca(sizeof(int)));
  if (*unset == 42) std::puts("by chance");
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    weft::startVirtual(plantedBugs).join();
    return 0;
  }
  useOwnVariables();
  weft::startVirtual(useSocketsAndFiles).join();
  leaveThreadParked();
  require(weft::threadDump().find("sleeper") != std::string::npos);
  std::puts("done");
}
