// Each of these asks the kernel with no timeout, and while the answer is nothing, parks until one
// of the descriptors may be ready. So the results are always the kernel's own.

#include <dlfcn.h>
#include <link.h>
#include <sys/signalfd.h>

#include <climits>
#include <cstring>
#include <string_view>
#include <vector>

#include "hooks/src/base/clock_limit.hpp"
#include "hooks/src/base/hook.hpp"
#include "hooks/src/base/interruption.hpp"
#include "io/internal/hooks_api.hpp"

namespace weft::hooks {
namespace {

constexpr std::size_t kernelMaskSize = sizeof(std::uint64_t);

// As `DescriptorWatch::awaitAny`. When descriptors have run out there is no signalfd, and nothing
// else tells of a signal that every thread blocks. So then it ends early, for the caller to look.
long awaitWatches(std::span<DescriptorWatch> watches, bool lacksSignalfd,
                  Deadline deadline) noexcept {
  if (!lacksSignalfd) return DescriptorWatch::awaitAny(watches, deadline);
  const Deadline nextLook = std::chrono::milliseconds(10);
  if (deadline.when() <= nextLook.when()) return DescriptorWatch::awaitAny(watches, deadline);
  const long result = DescriptorWatch::awaitAny(watches, nextLook);
  return result == -ETIMEDOUT ? 0 : result;
}

// Readable while a signal is pending that the mask lets in.
Descriptor signalsOutside(const sigset_t* mask) noexcept {
  if (!mask) return Descriptor(-EBADF);
  std::uint64_t blocked = 0;
  std::memcpy(&blocked, mask, sizeof blocked);
  const std::uint64_t wanted = ~blocked;
  return Descriptor(systemCall(SYS_signalfd4, -1, &wanted, sizeof wanted, SFD_CLOEXEC));
}

long failForClosed(int /*descriptor*/) noexcept { return -EBADF; }

// A caller that has set a timeout knows a result of zero as that. One that has set none, or has
// merely called again, needs an error to make it leave.
long interruptPoll(Deadline own) noexcept {
  const bool expectsZero = !own.never() && !wasInterrupted();
  const long error = interrupt();
  return error == -ETIMEDOUT && expectsZero ? 0 : error;
}

// `ask(timeout)` makes the system call. `list(add)` names the descriptors and their events. If one
// is closed meanwhile, the kernel may not have seen that yet, and `closed(descriptor)` is the
// result.
template <class Ask, class List, class Closed = decltype(&failForClosed)>
long awaitEvents(Deadline deadline, const sigset_t* mask, Ask ask, List list,
                 Closed closed = failForClosed) noexcept try {
  auto askFor = [&](timespec timeout) {
    if (mask) {
      const NoParking handlersRunInThere;
      return ask(&timeout);
    }
    // Only a signal for the carrier, such as `setuid`'s, can interrupt it.
    for (;;) {
      if (const long answer = ask(&timeout); answer != -EINTR) return answer;
    }
  };
  long result = askFor({});
  if (result != 0) return result;
  if (deadline.passed()) {
    yieldAfterTimeout();
    return interruptionIsDue() && !stopsForTime() ? interrupt() : 0;
  }

  const Descriptor signals = signalsOutside(mask);
  for (std::vector<DescriptorWatch> watches; result == 0 && !deadline.passed(); watches.clear()) {
    auto add = [&](int descriptor, std::uint32_t events) {
      if (descriptor >= 0) watches.emplace_back(descriptor, events);
    };
    list(add);
    add(signals.get(), POLLIN);
    const long waited = waitWithGrace(deadline, [&](Deadline end) {
      return awaitWatches(watches, mask && signals.error(), end);
    });
    if (waited == -ECANCELED) {
      result = askFor({});
      return result != 0 ? result : interruptPoll(deadline);
    }
    for (const DescriptorWatch& watch : watches) {
      if (watch.closed()) return closed(watch.descriptor());
    }
    // If the kernel has no room for another watch, this holds the carrier.
    result = askFor(waited == 0 || waited == -ETIMEDOUT ? timespec{} : timeLeft(deadline));
    // Only ppoll lets a signal in when it does not wait.
    if (result == 0 && mask) {
      const NoParking handlersRunInThere;
      timespec noTime{};
      result = systemCall(SYS_ppoll, nullptr, 0, &noTime, mask, kernelMaskSize);
    }
  }
  return result;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

Deadline deadlineInMilliseconds(int milliseconds) noexcept {
  return milliseconds < 0 ? Deadline() : Deadline(std::chrono::milliseconds(milliseconds));
}

int pollOnFiber(pollfd* entries, nfds_t count, Deadline deadline, const sigset_t* mask) noexcept {
  return toLibc<int>(awaitEvents(
      deadline, mask,
      [&](timespec* timeout) {
        return systemCall(SYS_ppoll, entries, count, timeout, mask, kernelMaskSize);
      },
      [&](auto add) {
        for (const pollfd& entry : std::span(entries, count)) {
          add(entry.fd, static_cast<unsigned short>(entry.events));
        }
      },
      [&](int closed) {
        long found = 0;
        for (pollfd& entry : std::span(entries, count)) {
          entry.revents = entry.fd == closed ? POLLNVAL : 0;
          found += entry.fd == closed ? 1 : 0;
        }
        return found;
      }));
}

// Programs pass their descriptor limit with sets of the usual size. The kernel reads no further
// than its table goes, whose size is a power of two, and objects to a closed descriptor only within
// it.
int withinDescriptorTable(int count) {
  std::vector<unsigned char> only;
  for (long size = FD_SETSIZE; size < count; size *= 2) {
    if (systemCall(SYS_fcntl, size, F_GETFD) >= 0) continue;
    only.assign(size / CHAR_BIT + sizeof(fd_mask), 0);
    only[size / CHAR_BIT] = 1;
    timespec noTime{};
    if (systemCall(SYS_pselect6, size + 1, only.data(), nullptr, nullptr, &noTime, nullptr) !=
            -EBADF &&
        systemCall(SYS_fcntl, size, F_GETFD) < 0)
      return static_cast<int>(size);
  }
  return count;
}

// The kernel overwrites the sets with its answer, so each round starts from a copy.
class SelectSets {
 public:
  SelectSets(int count, std::array<fd_set*, 3> sets)
      : count_(count),
        words_((count + bitsInWord - 1) / bitsInWord),
        sets_(sets),
        asked_(3 * words_) {
    for (std::size_t i = 0; i < sets_.size(); ++i) {
      if (sets_[i]) std::memcpy(&asked_[i * words_], sets_[i], words_ * sizeof(Word));
    }
  }

  long ask(timespec* timeout, const sigset_t* mask) noexcept {
    restore();
    const std::pair maskAndSize{mask, kernelMaskSize};
    return systemCall(SYS_pselect6, count_, sets_[0], sets_[1], sets_[2], timeout, &maskAndSize);
  }

  void restore() noexcept {
    for (std::size_t i = 0; i < sets_.size(); ++i) {
      if (sets_[i]) std::memcpy(sets_[i], &asked_[i * words_], words_ * sizeof(Word));
    }
  }

  template <class Add>
  void list(Add add) const {
    constexpr std::array<std::uint32_t, 3> meanings{POLLIN, POLLOUT, POLLPRI};
    for (int descriptor = 0; descriptor < count_; ++descriptor) {
      std::uint32_t events = 0;
      for (std::size_t i = 0; i < sets_.size(); ++i) {
        if (asked_[i * words_ + descriptor / bitsInWord] >> descriptor % bitsInWord & 1) {
          events |= meanings[i];
        }
      }
      // epoll always tells of a hang-up or an error, which may be nothing to the set that it is in.
      const std::uint32_t heeded = events & POLLOUT ? events | POLLERR : events;
      const std::uint32_t state =
          events == 0 || (events & POLLIN) ? 0 : eventsNow(descriptor, events);
      if (events != 0 && (state == 0 || (state & heeded))) add(descriptor, events);
    }
  }

 private:
  using Word = unsigned long;
  static constexpr int bitsInWord = 64;

  int count_;
  std::size_t words_;
  std::array<fd_set*, 3> sets_;
  std::vector<Word> asked_;
};

int selectOnFiber(int count, std::array<fd_set*, 3> callers, Deadline deadline,
                  const sigset_t* mask) noexcept try {
  SelectSets sets(count > FD_SETSIZE ? withinDescriptorTable(count) : count, callers);
  const long result = awaitEvents(
      deadline, mask, [&](timespec* timeout) { return sets.ask(timeout, mask); },
      [&](auto add) { sets.list(add); });
  if (result < 0) sets.restore();
  return toLibc<int>(result);
} catch (const std::bad_alloc&) {
  return toLibc<int>(-ENOMEM);
}

// These event loops end the process on any error from epoll but EINTR. Nothing in a call tells them
// from a loop that needs the error to leave, so they are known by name.
bool abortsOnEpollError(const void* caller) noexcept {
  dl_find_object module{};
  if (_dl_find_object(const_cast<void*>(caller), &module) != 0) return false;
  std::string_view name = module.dlfo_link_map->l_name;
  name.remove_prefix(name.rfind('/') + 1);
  return name.starts_with("libuv.so") || name.starts_with("libev.so");
}

int epollOnFiber(int set, epoll_event* events, int room, Deadline deadline, const sigset_t* mask,
                 const void* caller) noexcept {
  const long result = awaitEvents(
      deadline, mask,
      [&](const timespec* timeout) {
        const long milliseconds = std::min<long>(timeout->tv_sec, INT32_MAX / 1000 - 1) * 1000 +
                                  (timeout->tv_nsec + 999'999) / 1'000'000;
        return systemCall(SYS_epoll_pwait, set, events, room, milliseconds, mask, kernelMaskSize);
      },
      [set](auto add) { add(set, POLLIN); });
  const bool interrupted = result == -ECANCELED || result == -ETIMEDOUT;
  return toLibc<int>(interrupted && abortsOnEpollError(caller) ? -EINTR : result);
}

bool isTimeout(const timespec* timeout) noexcept { return !timeout || isLength(*timeout); }

}  // namespace

WEFT_HOOK int poll(pollfd* entries, nfds_t count, int milliseconds) {
  if (!mayPark(WEFT_CALLER)) return libc().poll(entries, count, milliseconds);
  return pollOnFiber(entries, count, deadlineInMilliseconds(milliseconds), nullptr);
}

WEFT_HOOK int ppoll(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  if (!mayPark(WEFT_CALLER) || !isTimeout(timeout)) {
    return libc().ppoll(entries, count, timeout, mask);
  }
  return pollOnFiber(entries, count, deadlineIn(timeout), mask);
}

WEFT_HOOK int select(int count, fd_set* readable, fd_set* writable, fd_set* urgent,
                     timeval* timeout) {
  if (!mayPark(WEFT_CALLER) || count < 0 ||
      (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0))) {
    return libc().select(count, readable, writable, urgent, timeout);
  }
  const Deadline deadline =
      timeout ? Deadline::after(Deadline(std::chrono::seconds(timeout->tv_sec)).when(),
                                std::chrono::microseconds(timeout->tv_usec))
              : Deadline();
  const int result = selectOnFiber(count, {readable, writable, urgent}, deadline, nullptr);
  if (timeout && !deadline.never()) {
    const timespec left = timeLeft(deadline);
    *timeout = {left.tv_sec, left.tv_nsec / 1000};
  }
  return result;
}

WEFT_HOOK int pselect(int count, fd_set* readable, fd_set* writable, fd_set* urgent,
                      const timespec* timeout, const sigset_t* mask) {
  if (!mayPark(WEFT_CALLER) || count < 0 || !isTimeout(timeout)) {
    return libc().pselect(count, readable, writable, urgent, timeout, mask);
  }
  return selectOnFiber(count, {readable, writable, urgent}, deadlineIn(timeout), mask);
}

WEFT_HOOK int epoll_wait(int set, epoll_event* events, int room, int milliseconds) {
  if (!mayPark(WEFT_CALLER)) return libc().epoll_wait(set, events, room, milliseconds);
  return epollOnFiber(set, events, room, deadlineInMilliseconds(milliseconds), nullptr,
                      WEFT_CALLER);
}

WEFT_HOOK int epoll_pwait(int set, epoll_event* events, int room, int milliseconds,
                          const sigset_t* mask) {
  if (!mayPark(WEFT_CALLER)) return libc().epoll_pwait(set, events, room, milliseconds, mask);
  return epollOnFiber(set, events, room, deadlineInMilliseconds(milliseconds), mask, WEFT_CALLER);
}

WEFT_HOOK int epoll_pwait2(int set, epoll_event* events, int room, const timespec* timeout,
                           const sigset_t* mask) {
  if (!mayPark(WEFT_CALLER) || !isTimeout(timeout)) {
    return libc().epoll_pwait2(set, events, room, timeout, mask);
  }
  return epollOnFiber(set, events, room, deadlineIn(timeout), mask, WEFT_CALLER);
}

}  // namespace weft::hooks
