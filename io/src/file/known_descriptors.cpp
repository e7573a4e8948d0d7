#include "known_descriptors.hpp"

#include <fcntl.h>

#include <mutex>
#include <weft/mutex.hpp>

#include "io/src/base/pieces.hpp"
#include "io/src/base/sparse_table.hpp"
#include "slow_files.hpp"

namespace weft::detail {
namespace {

// Long enough that the system calls which renew an entry cost a busy caller nothing.
constexpr std::chrono::milliseconds knownFileLifetime{10};

// All zeros is its first state. Any thread writes the atomics.
struct KnownDescriptor {
  std::atomic<RealTime> bufferedUntil;
  std::atomic<RealTime> cachedUntil;
  std::atomic<RealTime> pipeUntil;
  // The kernel lets one thread at a time write a file. A carrier that waited for its turn there
  // would run no other fiber, and its wait would make the file seem slow.
  Mutex writing;
};

constinit SparseTable<KnownDescriptor> knownTable;
constinit std::atomic<int> highestKnown{-1};

KnownDescriptor* findKnown(int descriptor) noexcept {
  return descriptor < 0 ? nullptr : knownTable.find(descriptor);
}

KnownDescriptor* makeKnown(int descriptor) noexcept {
  for (int highest = highestKnown.load(); highest < descriptor;) {
    if (highestKnown.compare_exchange_weak(highest, descriptor)) break;
  }
  return knownTable.make(descriptor);
}

// Writes only if it must, so that an entry which was never used takes no memory.
void clearKnown(std::atomic<RealTime>& until) noexcept {
  if (until.load() != RealTime()) until.store(RealTime());
}

bool isKnown(int descriptor, std::atomic<RealTime> KnownDescriptor::*fact) noexcept {
  KnownDescriptor* entry = findKnown(descriptor);
  const RealTime until = entry ? (entry->*fact).load() : RealTime();
  if (until == RealTime()) return false;
  if (RealClock::now() < until) return true;
  clearKnown(entry->*fact);
  return false;
}

}  // namespace

void known_descriptors::note(const SeekableFile& file, Direction direction) noexcept {
  if (direction == Direction::read) {
    if (!(file.statusFlags & O_DIRECT)) noteCachedFile(file.descriptor);
    return;
  }
  if (!file.buffersWrites() || isSlow(file.kind.key)) return;
  KnownDescriptor* entry = makeKnown(file.descriptor);
  if (!entry) return;
  // The lock's holder may be stuck in a write to some file that had this number before.
  if (const std::unique_lock idle{entry->writing, std::try_to_lock})
    entry->bufferedUntil.store(RealClock::now() + knownFileLifetime);
}

void known_descriptors::noteCachedFile(int descriptor) noexcept {
  if (KnownDescriptor* entry = makeKnown(descriptor))
    entry->cachedUntil.store(RealClock::now() + knownFileLifetime);
}

void known_descriptors::notePipe(int descriptor) noexcept {
  if (KnownDescriptor* entry = makeKnown(descriptor))
    entry->pipeUntil.store(RealClock::now() + knownFileLifetime);
}

void known_descriptors::forget(unsigned first, unsigned last) noexcept {
  const long end = std::min<long>(last, highestKnown.load());
  for (long number = first; number <= end; ++number) {
    KnownDescriptor* entry = findKnown(static_cast<int>(number));
    if (!entry) continue;
    clearKnown(entry->bufferedUntil);
    clearKnown(entry->cachedUntil);
    clearKnown(entry->pipeUntil);
  }
}

bool known_descriptors::wasPipe(int descriptor) noexcept {
  return isKnown(descriptor, &KnownDescriptor::pipeUntil);
}

bool known_descriptors::wasCachedFile(int descriptor) noexcept {
  return isKnown(descriptor, &KnownDescriptor::cachedUntil);
}

std::optional<long> known_descriptors::tryWrite(int descriptor, std::span<const iovec> pieces,
                                                off_t offset, IfBusy ifBusy) noexcept {
  KnownDescriptor* entry = findKnown(descriptor);
  if (!entry || entry->bufferedUntil.load() == RealTime() ||
      Pieces::sizeOf(pieces) > SeekableFile::maxWriteOnCarrier) {
    return std::nullopt;
  }
  std::unique_lock turn(entry->writing, std::try_to_lock);
  if (!turn) {
    if (ifBusy == IfBusy::giveUp || RealClock::now() >= entry->bufferedUntil.load())
      return std::nullopt;
    turn.lock();
  }
  const CallTimer timer;
  if (timer.start() >= entry->bufferedUntil.load()) {
    clearKnown(entry->bufferedUntil);
    return std::nullopt;
  }
  const long result =
      FileCall::transfer(Direction::write, descriptor, pieces, offset).callDirectly();
  if (const auto wait = timer.waited()) [[unlikely]] {
    if (const std::optional<FileKind> kind = FileKind::of(descriptor)) markSlow(kind->key, *wait);
    clearKnown(entry->bufferedUntil);
  }
  return result;
}

}  // namespace weft::detail
