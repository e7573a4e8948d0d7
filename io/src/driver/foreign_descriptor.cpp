#include "foreign_descriptor.hpp"

#include <poll.h>

#include "io/src/base/sparse_table.hpp"
#include "poller.hpp"
#include "poller_affinity.hpp"
#include "sched/src/base/errno_guard.hpp"
#include "sched/src/scheduler/scheduler.hpp"
#include "sched/src/sync/waiter.hpp"
#include "sched/src/time/deferred_wake.hpp"

namespace weft::detail {

/// What is known of one number. All zeros is its first state.
class ForeignDescriptor : public DeferredWake {
 public:
  struct Ownership {
    bool taken;
    WaitQueue waiters;
  };

  struct Takers {
    WaitQueue waiters;
    std::uint8_t doublings;  // The events since one of them last found nothing.
  };

  static constexpr std::uint32_t eventOf(Direction direction) noexcept {
    return direction == Direction::read ? POLLIN : POLLOUT;
  }

  Takers& takersOf(Direction direction) noexcept {
    return takers[static_cast<std::size_t>(direction)];
  }

  [[nodiscard]] bool hasWaiters() const noexcept WEFT_REQUIRES(lock) {
    return !pollers.empty() || !takers[0].waiters.empty() || !takers[1].waiters.empty();
  }

  long control(int operation) noexcept WEFT_REQUIRES(lock) {
    return poller->watchOnce(set, operation, number, armed, *this);
  }

  /// The nested set holds no registration but this record's.
  long registerInNestedSet() noexcept WEFT_REQUIRES(lock) {
    set = Poller::Set::nested;
    const long result = control(EPOLL_CTL_ADD);
    return result == -EEXIST ? control(EPOLL_CTL_MOD) : result;
  }

  /// The record counts as one interest of its poller while any wait is enlisted.
  void setPoller(Poller& next) noexcept WEFT_REQUIRES(lock) {
    if (enlisted != 0) {
      next.interestBegan();
      poller->interestEnded();
    }
    poller = &next;
  }

  /// As `control(EPOLL_CTL_MOD)`, but the registration may move to another poller.
  long rearm() noexcept WEFT_REQUIRES(lock) {
    constexpr std::uint8_t waitsToFollow = 4;  // Each of them takes the lock of the other's set.
    Poller* better = affinity.noteWait(*poller, waitsToFollow);
    if (!better || better->watchOnce(set, EPOLL_CTL_ADD, number, armed, *this) != 0)
      return control(EPOLL_CTL_MOD);
    // Like a change, this fails if the number has a new file.
    const long removed = control(EPOLL_CTL_DEL);
    setPoller(*better);
    if (removed != 0) control(EPOLL_CTL_DEL);
    return removed;
  }

  void forgetRegistration(Wakeups& wakeups) noexcept WEFT_REQUIRES(lock) {
    registration.fetch_add(1);
    registered = false;
    wakeups.claimAll(pollers);
    for (Takers& side : takers) wakeups.claimAll(side.waiters);
  }

  /// Ends the waits for a file that has been closed. A signal handler that closes one may not be
  /// able to lock, so call this before adding a waiter too.
  void forgetClosedFile(Wakeups& wakeups) noexcept WEFT_REQUIRES(lock) {
    const std::uint32_t present = generation.load();
    if (generationOfWaiters == present) return;
    generationOfWaiters = present;
    forgetRegistration(wakeups);
    for (Ownership& ownership : ownerships) {
      ownership.taken = false;
      wakeups.claimAll(ownership.waiters);
    }
  }

  /// Ends the waits for a file that is being closed, or that epoll no longer finds by this number.
  /// It is async-signal-safe.
  void wakeIfClosed() noexcept {
    constexpr Wake wake = [](DeferredWake& waiters) noexcept {
      auto& record = static_cast<ForeignDescriptor&>(waiters);
      Wakeups wakeups;
      const LockGuard held(record.lock);
      record.forgetClosedFile(wakeups);
      if (record.registered && record.hasWaiters() && record.control(EPOLL_CTL_MOD) != 0)
        record.forgetRegistration(wakeups);
    };
    if (mayHaveInterruptedRuntime()) return defer(wake);
    wake(*this);
  }

  AdaptiveLock lock;
  std::atomic<std::uint32_t> generation;  // Whoever closes the number adds one.
  std::uint32_t generationOfWaiters WEFT_GUARDED_BY(lock);
  std::atomic<std::uint32_t> registration;    // Written under the lock.
  std::atomic<std::uint32_t> watches;         // Each watch counts itself.
  std::uint32_t armed WEFT_GUARDED_BY(lock);  // The events that the waiters want.
  bool registered WEFT_GUARDED_BY(lock);      // As far as is known, in `poller`'s set.
  Poller::Set set WEFT_GUARDED_BY(lock);
  int number WEFT_GUARDED_BY(lock);
  std::uint32_t enlisted WEFT_GUARDED_BY(lock);  // The waits that have yet to withdraw.
  Poller* poller WEFT_GUARDED_BY(lock);
  PollerAffinity affinity WEFT_GUARDED_BY(lock);
  WaitQueue pollers;  // Under the lock, as are the queues below.
  std::array<Takers, 2> takers;
  std::array<Ownership, 2> ownerships;
};

/// A watch's entry in its descriptor's queue during one wait.
struct DescriptorWatch::Entry {
  std::optional<Waiter> waiter;
  bool enlisted = false;
};

namespace {

constinit SparseTable<ForeignDescriptor> foreignTable;
constinit std::atomic<int> highestWatched{-1};
// The child of a vfork shares this memory, but closes only its own descriptors.
constinit std::atomic<long> watchingProcess{0};

template <class Visit>
void forEachWatched(unsigned first, unsigned last, Visit visit) noexcept {
  const long end = std::min<long>(last, highestWatched.load());
  for (long number = first; number <= end; ++number) {
    if (!DescriptorWatch::isWatched(static_cast<int>(number))) continue;
    if (systemCall(SYS_getpid) != watchingProcess.load()) return;
    visit(*foreignTable.find(static_cast<unsigned>(number)));
  }
}

long resultOf(WaitOutcome outcome) noexcept {
  if (outcome == WaitOutcome::notified) return 0;
  return outcome == WaitOutcome::timedOut ? -ETIMEDOUT : -ECANCELED;
}

}  // namespace

DescriptorWatch::DescriptorWatch(int descriptor, std::uint32_t events) noexcept
    : record_(descriptor < 0 ? nullptr : foreignTable.make(descriptor)),
      descriptor_(descriptor),
      events_(events) {
  if (!record_) return;
  for (int highest = highestWatched.load(); highest < descriptor;) {
    watchingProcess.store(systemCall(SYS_getpid));
    if (highestWatched.compare_exchange_weak(highest, descriptor)) break;
  }
  record_->watches.fetch_add(1);
  generation_ = record_->generation.load();
}

DescriptorWatch::DescriptorWatch(int descriptor, Direction taking) noexcept
    : DescriptorWatch(descriptor, ForeignDescriptor::eventOf(taking)) {
  taking_ = taking;
}

DescriptorWatch::DescriptorWatch(DescriptorWatch&& other) noexcept
    : record_(std::exchange(other.record_, nullptr)),
      descriptor_(other.descriptor_),
      events_(other.events_),
      taking_(other.taking_),
      generation_(other.generation_),
      registration_(other.registration_) {}

DescriptorWatch::~DescriptorWatch() {
  if (record_) record_->watches.fetch_sub(1);
}

bool DescriptorWatch::closed() const noexcept {
  return record_ && (record_->generation.load() != generation_ ||
                     (registration_ && record_->registration.load() != *registration_));
}

long DescriptorWatch::arm(Wakeups& stale) noexcept {
  ForeignDescriptor& record = *record_;
  record.lock.assertHeld();
  record.armed = (record.hasWaiters() ? record.armed : 0) | *events_;
  long result = record.registered ? record.rearm() : -ENOENT;
  if (result == -ENOENT) {
    if (record.registered) record.forgetRegistration(stale);
    if (closed()) return -EBADF;
    record.setPoller(Poller::ofCaller());
    record.set = Poller::Set::main;
    record.number = descriptor_;
    record.armed = *events_;
    result = record.control(EPOLL_CTL_ADD);
    // It is one of Weft's sockets, or the same file has come back.
    if (result == -EEXIST) result = record.registerInNestedSet();
  }
  if (result != 0) return result;
  record.registered = true;
  registration_ = record.registration.load();
  return 0;
}

WaitQueue& DescriptorWatch::queue() const noexcept {
  return taking_ ? record_->takersOf(*taking_).waiters : record_->pollers;
}

long DescriptorWatch::enlist(Entry& entry) noexcept {
  if (!record_) return -ENOMEM;
  Wakeups stale;
  const LockGuard held(record_->lock);
  record_->forgetClosedFile(stale);
  if (closed()) return -EBADF;
  if (!record_->poller) record_->poller = &Poller::ofCaller();
  if (const long refused = events_ ? arm(stale) : 0) return refused;
  queue().pushBack(*entry.waiter);
  if (taking_) record_->takersOf(*taking_).doublings = 0;
  entry.enlisted = true;
  if (record_->enlisted++ == 0) record_->poller->interestBegan();
  return 0;
}

void DescriptorWatch::withdraw(Entry& entry) noexcept {
  if (!entry.enlisted) return;
  const LockGuard held(record_->lock);
  if (queue().contains(*entry.waiter)) queue().remove(*entry.waiter);
  WEFT_ASSERT(record_->enlisted != 0);
  if (--record_->enlisted == 0) record_->poller->interestEnded();
}

long DescriptorWatch::awaitAny(std::span<DescriptorWatch> watches, Deadline deadline) noexcept {
  std::array<Entry, 2> few;
  Parker& self = Parker::current();
  const bool fit = watches.size() <= few.size() && !self.hibernates();
  const std::unique_ptr<Entry[]> many(fit ? nullptr : new (std::nothrow) Entry[watches.size()]);
  if (!fit && !many) return -ENOMEM;
  Entry* entries = fit ? few.data() : many.get();

  const WaitTicket ticket = self.arm(WaitReason::descriptor, Cancellable::yes);
  self.allowHibernation();
  long refusal = 0;
  for (std::size_t i = 0; i < watches.size() && refusal == 0; ++i) {
    entries[i].waiter.emplace(self).ticket = ticket;
    refusal = watches[i].enlist(entries[i]);
    if (refusal == -EPERM) refusal = 0;  // A plain file, whose readiness never changes.
  }
  if (refusal != 0 && self.claim(ticket)) self.deliver(Placement::next);
  const long result = resultOf(self.park(deadline));
  for (std::size_t i = 0; i < watches.size(); ++i) watches[i].withdraw(entries[i]);
  return result != 0 || refusal == -EBADF ? result : refusal;
}

long DescriptorWatch::await(Deadline deadline) noexcept {
  const long result = awaitAny({this, 1}, deadline);
  return result != -ECANCELED && closed() ? -EBADF : result;
}

long DescriptorWatch::awaitThrough(int other, Deadline deadline) noexcept {
  std::array both{DescriptorWatch(other, POLLIN), DescriptorWatch(descriptor_, 0)};
  both[1].events_.reset();
  const long result = closed() ? -EBADF : awaitAny(both, deadline);
  return result != -ECANCELED && closed() ? -EBADF : result;
}

long DescriptorWatch::takeTurn(Direction direction, Deadline deadline) noexcept {
  if (!record_) return -ENOMEM;
  ForeignDescriptor::Ownership& ownership =
      record_->ownerships[static_cast<std::size_t>(direction)];
  {
    Wakeups stale;
    const LockGuard held(record_->lock);
    record_->forgetClosedFile(stale);
  }
  Waiter waiter(Parker::current());
  UniqueLock held(record_->lock);
  if (closed()) return -EBADF;
  if (!ownership.taken) {
    ownership.taken = true;
    return 0;
  }

  const long result = resultOf(parkIn(ownership.waiters, waiter, held,
                                      {.reason = WaitReason::descriptor, .deadline = deadline}));
  if (result != 0 || !closed()) return result;
  endTurn(direction);
  return -EBADF;
}

void DescriptorWatch::endTurn(Direction direction) noexcept {
  ForeignDescriptor::Ownership& ownership =
      record_->ownerships[static_cast<std::size_t>(direction)];
  Wakeups next;
  const LockGuard held(record_->lock);
  // Only a new generation frees the turn by itself.
  if (record_->generation.load() == generation_)
    ownership.taken = next.claimOne(ownership.waiters) != nullptr;
}

bool DescriptorWatch::isWatched(int descriptor) noexcept {
  const ForeignDescriptor* record = descriptor < 0 ? nullptr : foreignTable.find(descriptor);
  return record && record->watches.load() != 0;
}

void DescriptorWatch::noteClosing(unsigned first, unsigned last) noexcept {
  forEachWatched(first, last, [](ForeignDescriptor& record) {
    record.generation.fetch_add(1);
    record.wakeIfClosed();
  });
}

void DescriptorWatch::noteClosed(unsigned first, unsigned last) noexcept {
  forEachWatched(first, last, [](ForeignDescriptor& record) {
    const ErrnoGuard keepErrno;
    record.wakeIfClosed();
  });
}

bool DescriptorWatch::notify(ForeignDescriptor& record, std::uint32_t events) noexcept {
  constexpr std::uint8_t maxDoublings = 30;
  Wakeups wakeups;
  const LockGuard held(record.lock);
  const bool any = record.hasWaiters();
  wakeups.claimAll(record.pollers);
  record.armed = 0;
  for (const Direction direction : {Direction::read, Direction::write}) {
    ForeignDescriptor::Takers& side = record.takersOf(direction);
    const std::uint32_t wanted = ForeignDescriptor::eventOf(direction);
    if (events & (POLLERR | POLLHUP)) {
      wakeups.claimAll(side.waiters);
    } else if (events & wanted) {
      for (int left = 1 << side.doublings; left > 0 && wakeups.claimOne(side.waiters);) --left;
      if (side.doublings < maxDoublings) ++side.doublings;
    }
    if (!side.waiters.empty()) record.armed |= wanted;
  }
  if (record.armed != 0 && record.control(EPOLL_CTL_MOD) != 0) record.forgetRegistration(wakeups);
  return any;
}

long DescriptorWatch::addOwnSocket(int socket, Poller& poller, Readiness& readiness) noexcept {
  ForeignDescriptor* record = foreignTable.make(socket);
  if (!record) return -ENOMEM;
  Wakeups stale;
  const LockGuard held(record->lock);
  long result = poller.watchEdges(EPOLL_CTL_ADD, socket, readiness);
  const bool wasPolled = result == -EEXIST;
  if (wasPolled) result = poller.watchEdges(EPOLL_CTL_MOD, socket, readiness);
  // Otherwise the record's next wait would change the socket's registration.
  if (record->registered && record->poller == &poller && record->set == Poller::Set::main &&
      (!wasPolled || record->registerInNestedSet() != 0)) {
    record->forgetRegistration(stale);
  }
  return result;
}

std::uint32_t eventsNow(int descriptor, std::uint32_t events) noexcept {
  pollfd entry{descriptor, static_cast<short>(events), 0};
  timespec noTime{};
  systemCall(SYS_ppoll, &entry, 1, &noTime, nullptr, 0);
  return static_cast<unsigned short>(entry.revents);
}

}  // namespace weft::detail
