#include "thread_end.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <resolv.h>

#include <cstdlib>
#include <cstring>
#include <span>

#include "thread_image.hpp"

// <pthread.h> declares it only for C, whose `pthread_cleanup_push` calls it.
extern "C" [[gnu::visibility("default")]] void __pthread_register_cancel(__pthread_unwind_buf_t*);

namespace weft::detail::glibc {
namespace {

constexpr std::size_t keyBlockCount = PTHREAD_KEYS_MAX / KeyValue::perBlock;

// The lowest bit of a link says that the next mutex inherits priority.
__pthread_list_t* entryOf(void* link) noexcept {
  const Word next = reinterpret_cast<Word>(link) & ~Word{1};
  return std::bit_cast<__pthread_list_t*>(next - offsetof(__pthread_list_t, __next));
}

[[gnu::noinline]] WEFT_UNSANITIZED bool runKeyRounds(Keys which) noexcept {
  const ThreadImage& image = ThreadImage::instance();
  const auto self = ThreadPointer::current();
  auto& used = self.at<volatile bool>(image.layout().keysUsed);
  KeyValue* const* blocks = &self.at<KeyValue*>(image.layout().keyBlocks);
  bool anyRan = false;
  // One round more drops the values that the last destructors have set.
  for (int round = 0; round <= PTHREAD_DESTRUCTOR_ITERATIONS && (used || round == 0); ++round) {
    used = false;
    for (std::size_t block = 0; block < keyBlockCount; ++block) {
      for (std::size_t i = 0; blocks[block] && i < KeyValue::perBlock; ++i) {
        KeyValue& entry = blocks[block][i];
        const std::size_t key = block * KeyValue::perBlock + i;
        void* const value = entry.value;
        if (!value || image.probe().sanitizerKeys[key] ||
            (which == Keys::ofProgram && image.probe().allocatorKeys[key])) {
          continue;
        }
        entry.value = nullptr;
        const KeyRecord& record = image.layout().keys[key];
        if (round == PTHREAD_DESTRUCTOR_ITERATIONS || record.sequence != entry.sequence ||
            !record.destructor)
          continue;
        record.destructor(value);
        anyRan = true;
      }
    }
  }
  return anyRan;
}

}  // namespace

WEFT_UNSANITIZED bool hasKeyValues() noexcept {
  return ThreadPointer::current().at<bool>(ThreadImage::instance().layout().keysUsed);
}

bool runKeyDestructors(Keys which) noexcept {
  return (hasKeyValues() || which == Keys::all) && runKeyRounds(which);
}

WEFT_UNSANITIZED void freeKeyBlocks(ThreadPointer thread) noexcept {
  KeyValue** blocks = &thread.at<KeyValue*>(ThreadImage::instance().layout().keyBlocks);
  for (std::size_t block = 1; block < keyBlockCount; ++block) std::free(blocks[block]);
}

WEFT_UNSANITIZED void abandonRobustMutex(pthread_mutex_t& mutex) noexcept {
  __pthread_list_t& entry = mutex.__data.__list;
  entryOf(entry.__next)->__prev = entry.__prev;
  entryOf(entry.__prev)->__next = entry.__next;
  entry.__prev = entry.__next = nullptr;

  // As the kernel's `handle_futex_death` does.
  int* word = &mutex.__data.__lock;
  int held = __atomic_load_n(word, __ATOMIC_RELAXED);
  tsanRelease(&mutex);
  while (!__atomic_compare_exchange_n(word, &held,
                                      static_cast<int>((held & FUTEX_WAITERS) | FUTEX_OWNER_DIED),
                                      true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
  if (held & FUTEX_WAITERS) systemCall(SYS_futex, word, FUTEX_WAKE, 1);
}

WEFT_UNSANITIZED void freeLibcState() noexcept {
  // The first call hands out a message, and the next frees it.
  if (dlerror()) [[unlikely]]
    dlerror();

  if (res_state resolver = &_res; resolver->options != 0) [[unlikely]] {
    if (resolver->nscount != 0) res_nclose(resolver);
    std::memset(resolver, 0, sizeof *resolver);
  }
}

WEFT_UNSANITIZED void abandonRobustMutexes() noexcept {
  auto& first =
      ThreadPointer::current().at<void* volatile>(ThreadImage::instance().probe().robustList);
  while (first != &first) [[unlikely]] {
      const Word entry = reinterpret_cast<Word>(entryOf(first));
      abandonRobustMutex(
          *std::bit_cast<pthread_mutex_t*>(entry - offsetof(__pthread_mutex_s, __list)));
    }
}

void registerExitPoint(ExitPoint& point) noexcept { __pthread_register_cancel(&point.unwinding); }

// With no exception on record, the end of the handler does not delete it, which glibc forbids.
void stopForcedUnwind() noexcept { *reinterpret_cast<void**>(abi::__cxa_get_globals()) = nullptr; }

}  // namespace weft::detail::glibc
