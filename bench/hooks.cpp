// What a hook adds to a call: each is timed through the hook and straight into libc, in turn.

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <poll.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <weft/weft.hpp>

namespace {

using Nanoseconds = std::chrono::duration<double, std::nano>;

// Both sides are called through a pointer.
struct Functions {
  explicit Functions(void* library) : from(library) {}

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(from, name));
  }

  void* from;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_FIND(name) decltype(&::name) name = find<decltype(::name)>(#name)
  WEFT_FIND(pthread_mutex_lock);
  WEFT_FIND(pthread_mutex_unlock);
  WEFT_FIND(pthread_rwlock_rdlock);
  WEFT_FIND(pthread_rwlock_unlock);
  WEFT_FIND(pthread_cond_signal);
  WEFT_FIND(pthread_getspecific);
  WEFT_FIND(sem_post);
  WEFT_FIND(sem_wait);
  WEFT_FIND(read);
  WEFT_FIND(poll);
  WEFT_FIND(close);
#undef WEFT_FIND
};

// The fastest of many short rounds is the one that the machine disturbed least.
void compare(const char* what, auto calls) {
  constexpr int rounds = 300;
  constexpr int callsInRound = 5000;
  const std::array sides{Functions(dlopen(LIBC_SO, RTLD_NOW)), Functions(RTLD_DEFAULT)};
  std::array best{Nanoseconds::max(), Nanoseconds::max()};
  for (int round = 0; round < 2 * rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < callsInRound; ++i) calls(sides[round % 2]);
    const Nanoseconds each = Nanoseconds(std::chrono::steady_clock::now() - start) / callsInRound;
    best[round % 2] = std::min(best[round % 2], each);
  }
  std::printf("| %s | %s | %.1f | %.1f | %.1f |\n", what,
              weft::this_thread::isVirtual() ? "virtual" : "ordinary", best[0].count(),
              best[1].count(), (best[1] - best[0]).count());
}

void compareMutex() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  compare("Lock and unlock a mutex", [&](const Functions& with) {
    with.pthread_mutex_lock(&mutex);
    with.pthread_mutex_unlock(&mutex);
  });
}

}  // namespace

int main() {
  std::puts("| Calls | Thread | libc, ns | Hooked, ns | Added, ns |\n|---|---|--:|--:|--:|");
  weft::startVirtual(compareMutex).join();
  compareMutex();

  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  pthread_key_t key{};
  pthread_key_create(&key, nullptr);
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  char byte = 0;
  compare("Lock to read and unlock", [&](const Functions& with) {
    with.pthread_rwlock_rdlock(&lock);
    with.pthread_rwlock_unlock(&lock);
  });
  compare("`sem_post` and `sem_wait`", [&](const Functions& with) {
    with.sem_post(&semaphore);
    with.sem_wait(&semaphore);
  });
  compare("`pthread_cond_signal`",
          [&](const Functions& with) { with.pthread_cond_signal(&condition); });
  compare("`pthread_getspecific`", [&](const Functions& with) { with.pthread_getspecific(key); });
  compare("`read` that fails", [&](const Functions& with) { with.read(-1, &byte, 1); });
  compare("`poll` of nothing", [&](const Functions& with) { with.poll(nullptr, 0, 0); });
  compare("`close` that fails", [&](const Functions& with) { with.close(999); });
}
