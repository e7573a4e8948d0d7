// A program with a deadlock, a hog and a leak, for the tools to look at. It runs until stdin ends.

#include <sys/prctl.h>

#include <algorithm>
#include <iostream>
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

bool isSettled() {
  const weft::ThreadSnapshot now = weft::snapshotThreads(weft::Stacks::none);
  return !now.deadlocks.empty() &&
         std::ranges::any_of(now.groups, [](const weft::StackGroup& group) {
           return group.activity == weft::Activity::waiting && group.threads.size() == 1200;
         });
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  weft::configure({.carriers = 2});
  const weft::Inspector inspector;
  weft::startVirtual("payment", [] { transfer(accounts, ledger, 250); });
  weft::startVirtual("refund", [] { transfer(ledger, accounts, 75); });
  auto requests = weft::newVirtualThreadPool({.name = "request"});
  for (int i = 0; i < 1200; ++i) requests.submit([] { replies.receive(); });
  auto odd = weft::newScheduledThreadPool(1, "tick\"\n\x1b[2J\xff");
  odd.scheduleAtFixedRate([] {}, 0s, 20ms);
  odd.scheduleCron([] {}, weft::Cron("0 0 29 2 *"), {.name = "leap-day"});
  while (!isSettled()) weft::this_thread::yield();
  const auto hog = weft::startVirtual("thumbnail", crunch);
  while (!crunching) weft::this_thread::yield();

  std::cout << "ready" << std::endl;
  std::cin.get();
  crunching = false;
  hog.join();
  replies.close();
}
