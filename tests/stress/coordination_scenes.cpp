#include <condition_variable>
#include <future>
#include <shared_mutex>

#include "scenes.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;

template <class Item>
void passItems(Play play, Item (*make)(int), int (*valueOf)(const Item&)) {
  const auto channel = std::make_unique<weft::Channel<Item>>(play.below(4));
  weft::Channel<int> idle(0);
  std::atomic<int> sent = 0;
  std::atomic<int> received = 0;
  std::vector<weft::Future<void>> senders;
  weft::Scope receivers;
  for (int i = 0; i < 3; ++i) {
    senders.push_back(weft::async([&, own = play.fork()]() mutable {
      for (int n = 1; n <= 40 && channel->send(make(n)); ++n, own.dawdle()) sent += n;
    }));
    receivers.fork([&, own = play.fork()]() mutable {
      bool open = true;
      auto take = [&](std::optional<Item> item) {
        received += (open = item.has_value()) ? valueOf(*item) : 0;
      };
      while (open) {  // NOLINT(bugprone-infinite-loop): `take` clears it.
        if (own.below(2) == 0) {
          take(channel->receive());
        } else {
          weft::select(weft::onReceive(*channel, take), weft::onReceive(idle, [](auto) {}),
                       weft::onTimeout(own.moment(), [] {}));
        }
      }
    });
  }
  play.dawdle();
  senders[0].cancel();
  for (auto& sender : senders) sender.wait();
  channel->close();
  receivers.join();
  require(sent == received, "each item that was sent is received once");
}

void plainItems(Play play) {
  passItems<int>(
      play, [](int n) { return n; }, [](const int& n) { return n; });
}

void ownedItems(Play play) {
  using Item = std::unique_ptr<int>;
  passItems<Item>(
      play, [](int n) { return std::make_unique<int>(n); }, [](const Item& n) { return *n; });
}

template <class Lock>
void exclusion(Play play) {
  Lock lock;
  int inside = 0;
  auto use = [&](Play own) {
    for (int i = 0; i < 20; ++i) {
      const std::lock_guard held(lock);
      require(++inside == 1, "a lock has one holder");
      own.dawdle();
      --inside;
    }
  };
  weft::Scope users;
  for (int i = 0; i < 4; ++i) users.fork([&, own = play.fork()] { use(own); });
  if (play.below(4) == 0) weft::blocking([&] { use(play.fork()); });
  users.join();
}

void permits(Play play) {
  weft::Semaphore semaphore(2);
  std::vector<weft::VirtualThread> users(6);
  for (auto& user : users) {
    user = weft::startVirtual([&, own = play.fork()]() mutable {
      for (int i = 0; i < 20; ++i) {
        if (!semaphore.tryAcquireFor(own.moment())) continue;
        weft::this_thread::yield();
        semaphore.release();
      }
    });
  }
  for (int i = 0; i < 3; ++i, play.dawdle()) users[play.below(6)].cancel();
  for (const auto& user : users) user.join();
  int left = 0;
  while (semaphore.tryAcquireFor(0s)) ++left;
  require(left == 2, "no permit is lost or made");
}

void freedAtOnce(Play play) {
  for (int i = 0; i < 20; ++i) {
    const auto latch = std::make_unique<weft::Latch>(1);
    const auto channel = std::make_unique<weft::Channel<int>>(play.below(2));
    weft::startVirtual([latch = latch.get(), channel = channel.get(), own = play.fork()]() mutable {
      own.dawdle();
      latch->countDown();
      channel->send(7);
    });
    latch->wait();
    require(channel->receive() == 7, "the item arrives");
  }
}

void standardWaits(Play play) {
  std::mutex mutex;
  std::condition_variable changed;
  int turn = 0;
  std::promise<int> promise;
  std::future<int> turns = promise.get_future();
  auto player = [&](int parity, Play own) {
    for (int i = 0; i < 10; ++i) {
      std::unique_lock held(mutex);
      while (turn % 2 != parity) changed.wait_for(held, own.moment() + 1us);
      ++turn;
      changed.notify_all();
    }
  };
  auto other = weft::async([&, own = play.fork()] {
    player(1, own);
    promise.set_value(turn);
  });
  player(0, play);
  require(turns.get() == 20, "every turn is taken");
  other.get();
}

void conditions(Play play) {
  weft::SharedMutex mutex;
  weft::ConditionVariable changed;
  weft::Barrier round(3);
  int turn = 0;
  weft::Scope players;
  for (int self = 0; self < 3; ++self) {
    players.fork([&, self, own = play.fork()]() mutable {
      for (int i = 1; i <= 5; ++i) {
        std::unique_lock held(mutex);
        while (!changed.waitFor(held, own.below(2) == 0 ? weft::Deadline() : own.moment(),
                                [&] { return turn % 3 == self; })) {
        }
        ++turn;
        held.unlock();
        changed.notifyAll();
        round.arriveAndWait();
        {
          const std::shared_lock reading(mutex);
          own.dawdle();
          require(turn == 3 * i, "a barrier keeps its rounds apart");
        }
        round.arriveAndWait();
      }
    });
  }
  players.join();
}

void leases(Play play) {
  std::atomic<int> out = 0;
  weft::ResourcePool<int> pool({.size = 2}, [] { return weft::this_thread::yield(), 0; });
  weft::Scope users;
  for (int i = 0; i < 5; ++i) {
    users.fork([&, own = play.fork()]() mutable {
      for (int n = 0; n < 10; ++n) {
        try {
          auto lease = weft::withTimeout(own.moment(), [&] { return pool.acquire(); });
          require(++out <= 2 && ++*lease == 1, "a resource has one user");
          own.dawdle();
          --*lease, --out;
          if (own.below(4) == 0) lease.discard();
        } catch (const weft::TimedOut&) {
          // It has taken nothing.
        }
      }
    });
  }
  users.join();
  require(pool.stats().waiting == 0, "nobody is left waiting");
  // One may still be in the making. The watchdog notices a place that never comes back.
  while (pool.stats().leased != 0) weft::this_thread::yield();
}

void ownState(Play play) {
  static weft::Local<int> local;
  weft::Scope threads;
  for (int i = 1; i <= 4; ++i) {
    threads.fork([i, own = play.fork()]() mutable {
      try {
        throw std::runtime_error(std::to_string(errno = *local = i));
      } catch (const std::exception&) {
        for (int n = 0; n < 5; ++n) own.dawdle();
        require(errno == i && *local == i, "errno and a Local stay with their thread");
        try {
          throw;
        } catch (const std::exception& again) {
          require(again.what() == std::to_string(i), "so does its exception");
        }
      }
    });
  }
  threads.join();
}

constexpr std::array coordination{
    Scene{"plain items", plainItems},
    Scene{"owned items", ownedItems},
    Scene{"Mutex", exclusion<weft::Mutex>},
    Scene{"SharedMutex", exclusion<weft::SharedMutex>},
    Scene{"std::mutex", exclusion<std::mutex>},
    Scene{"std::recursive_mutex", exclusion<std::recursive_mutex>},
    Scene{"permits", permits},
    Scene{"freed at once", freedAtOnce},
    Scene{"standard waits", standardWaits},
    Scene{"conditions", conditions},
    Scene{"leases", leases},
    Scene{"own state", ownState},
};

}  // namespace

std::span<const Scene> coordinationScenes() { return coordination; }

}  // namespace stress
