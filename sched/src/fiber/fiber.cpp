#include "fiber.hpp"

#include <weft/no_parking.hpp>
#include <weft/pinned.hpp>

#include "account.hpp"
#include "sched/src/base/kernel.hpp"
#include "sched/src/base/thread_local.hpp"
#include "sched/src/glibc/exit_notice.hpp"
#include "sched/src/glibc/thread_end.hpp"

namespace weft {
namespace detail {
namespace {

// Each OS thread takes ids in blocks, so that spawning writes no line that all carriers share.
constexpr std::uint64_t idsPerBlock = 1024;
constinit std::atomic<std::uint64_t> nextBlock{0};
WEFT_THREAD_LOCAL PerOsThread<std::uint64_t> lastFiberId;

std::uint64_t newId() noexcept {
  const CriticalSection onOneCarrier;
  std::uint64_t& last = *lastFiberId;
  if (last % idsPerBlock == 0) last = nextBlock.fetch_add(idsPerBlock);
  return ++last;
}

}  // namespace

Fiber::Fiber(std::string&& name, StackChoice stack) noexcept
    : Parker(newId()), name_(std::move(name)), stackSize_(stack.size) {
  setHibernates(stack.hibernates);
  Fiber* parent = current();
  Inheritance(parent ? parent->locals_.inheritance() : Inheritance::current())
      .swap(locals_.inheritance());
  if (parent && parent->account_) shareAccount(parent->account_);
}

void Fiber::shareAccount(Account* account) noexcept {
  if (account) account->retainAccount();
  Account* before = account_;
  useOwnAccount(account);
  if (before) before->releaseAccount();
}

Fiber::~Fiber() {
  delete stopSource_.load();
  if (const ThreadLabel* label = label_.load(); label && !label->isShared) delete label;
  if (account_) account_->releaseAccount();
}

// Others may hold a reference to any name that the fiber has had, so none is moved or freed.
void Fiber::rename(std::string_view name) {
  auto made = std::make_unique<ThreadLabel>(ThreadLabel{std::string(name), false});
  made->text.reserve(maxNewNameSize);
  if (ThreadLabel* own = replaceSharedLabel(made.get())) {
    own->text.assign(name.substr(0, maxNewNameSize));
  } else {
    static_cast<void>(made.release());
  }
}

void Fiber::setSharedLabel(ThreadLabel* label) noexcept { replaceSharedLabel(label); }

// Returns null, or else the fiber's own label, which it has left in place.
ThreadLabel* Fiber::replaceSharedLabel(ThreadLabel* label) noexcept {
  tsanReleaseIfUninstrumented(&label_);
  for (ThreadLabel* present = label_.load(); present != label;) {
    tsanAcquireIfUninstrumented(&label_);
    if (present && !present->isShared) return present;
    if (label_.compare_exchange_weak(present, label)) break;
  }
  return nullptr;
}

bool Fiber::hasDestructors() const noexcept {
  return glibc::hasThreadLocalDestructors() || !locals_.empty() || glibc::hasKeyValues();
}

// A destructor of one kind may make values of another, so this goes round until none has run.
[[gnu::noinline]] void Fiber::runDestructors() noexcept {
  bool anyRan = false;
  for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; ++round) {
    if (glibc::hasThreadLocalDestructors()) {
      glibc::runThreadLocalDestructors();
      anyRan = true;
    }
    locals_.clear();
    if (glibc::hasThreadLocalDestructors()) continue;
    glibc::freeLibcState();  // Before the keys, among which may be an allocator's.
    anyRan = glibc::runKeyDestructors(glibc::Keys::ofProgram) || anyRan;
    if (!glibc::hasThreadLocalDestructors() && locals_.empty()) break;
  }
  glibc::abandonRobustMutexes();
  if (anyRan) stack_->thread.reset();
}

// `cancel` marks and then looks for the source; `stopToken` stores the source and then looks for
// the mark. At least one of them sees the other.
//
// The callbacks run before the fiber wakes and can unregister them, and they run off any fiber.
// ~stop_callback does not wait for a callback in progress on its own OS thread, so one that gave
// way to its owner would be destroyed under its feet.
void Fiber::cancel(CancelReason reason) noexcept {
  const Marked marked = markCancelled(reason);
  if (marked != Marked::before) finishCancelling(marked);
}

void Fiber::finishCancelling(Marked marked) noexcept {
  if (std::stop_source* source = stopSource_.load()) {
    tsanAcquireIfUninstrumented(source);
    runOnSystemStack([source] { source->request_stop(); });
  }
  if (marked == Marked::nowAndClaimed) deliver(Placement::last);
}

// A sleeper has gone cold. The misses of a batch overlap here, and would not on the carrier.
void Fiber::expire() noexcept { deliver(Placement::last); }

std::stop_token Fiber::stopToken() {
  std::stop_source* source = stopSource_.load();
  if (!source) {
    source = new std::stop_source;
    tsanReleaseIfUninstrumented(source);
    stopSource_.store(source);
  }
  if (cancelReason()) runOnSystemStack([source] { source->request_stop(); });
  return source->get_token();
}

}  // namespace detail

NoParking::NoParking() noexcept { detail::Parker::current().flags().banParking(); }

NoParking::~NoParking() { detail::Parker::current().flags().liftParkingBan(); }

Pinned::Pinned() noexcept { detail::Parker::current().flags().pin(); }

Pinned::~Pinned() { detail::Parker::current().flags().unpin(); }

}  // namespace weft
