// A program with a deadlock, a hog and a leak, for the tools to look at. It runs until stdin ends.
// A line of input adds more to see. After each "ready" only the hog runs, so the tools never catch
// a thread in the middle of a switch.

#include <sys/prctl.h>

#include <iostream>
#include <mutex>
#include <thread>
#include <weft/inspect.hpp>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

weft::Mutex accounts;
weft::Mutex ledger;
weft::Barrier bothHold(2);
weft::Channel<int> replies(0);
std::atomic<bool> crunching = false;
thread_local int customer = -1;
thread_local std::string note;

[[gnu::noinline]] void transfer(weft::Mutex& first, weft::Mutex& second, int amount) {
  customer = amount + 1000;
  note = weft::this_thread::name();
  const std::lock_guard one(first);
  bothHold.arriveAndWait();
  const std::lock_guard other(second);
  std::cout << amount;
}

[[gnu::noinline]] void crunch() {
  customer = 3;
  for (crunching = true; crunching;) {
  }
}

void awaitRest(std::size_t waiting, std::size_t deadlocks) {
  for (;; weft::this_thread::sleepFor(1ms)) {
    const weft::ThreadSnapshot now = weft::snapshotThreads(weft::Stacks::none);
    std::size_t count = 0;
    for (const weft::StackGroup& group : now.groups)
      count += group.activity == weft::Activity::waiting ? group.threads.size() : 0;
    if (count == waiting && now.deadlocks.size() == deadlocks) return;
  }
}

// More kinds of thread than the inspector lists.
void addCrowd() {
  for (int i = 0; i < 600; ++i)
    weft::startVirtual("guest-" + std::to_string(i) + "a", [] { replies.receive(); });
  awaitRest(1802, 1);
}

// Two threads with nearly one name wait for a mutex. One is in a cycle with an ordinary thread.
void addMixedDeadlock() {
  static std::mutex books;
  static std::mutex till;
  weft::startVirtual("audit-1", [] {
    books.lock();
    weft::startVirtual("audit-2", [] { books.lock(); });
    std::thread([] {
      pthread_setname_np(pthread_self(), "clerk");
      till.lock();
      bothHold.arriveAndWait();
      books.lock();
    }).detach();
    bothHold.arriveAndWait();
    till.lock();
  });
  awaitRest(1204, 2);
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  weft::configure({.carriers = 2, .maxSpareCarriers = 0});
  const weft::Inspector inspector;
  weft::startVirtual("payment", [] { transfer(accounts, ledger, 250); });
  weft::startVirtual("refund", [] { transfer(ledger, accounts, 75); });
  auto requests = weft::newVirtualThreadPool({.name = "request"});
  for (int i = 0; i < 1200; ++i) requests.submit([] { replies.receive(); });
  auto odd = weft::newScheduledThreadPool(1, "tick\"\n\x1b[2J\xff");
  odd.scheduleAtFixedRate([] {}, 24h, 24h);
  odd.scheduleCron([] {}, weft::Cron("0 0 29 2 *"), {.name = "leap-day"});
  awaitRest(1202, 1);
  const auto hog = weft::startVirtual("thumbnail", crunch);
  while (!crunching) weft::this_thread::yield();

  std::cout << "ready" << std::endl;
  for (std::string command; std::getline(std::cin, command);) {
    if (command == "crowd") addCrowd();
    if (command == "mixed deadlock") addMixedDeadlock();
    std::cout << "ready" << std::endl;
  }
  crunching = false;
  hog.join();
  replies.close();
}
