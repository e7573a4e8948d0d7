#include "probe.hpp"

#include <cxxabi.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstring>
#include <system_error>

#include "sched/src/base/peek.hpp"

// A static program has it only if its malloc is glibc's.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __libc_mallinfo2();

namespace weft::detail::glibc {
namespace {

constexpr std::size_t probeStackRoom = std::size_t{524} << 10;  // No other word has such a value.
constexpr std::size_t maxMallocWords = 4;

// The steps of the experiment. The thread's storage is copied after each.
enum Step : std::size_t { start, onTsanFiber, lookedUpTls, allocated, usedLibc, stepCount };

class Experiment {
 public:
  explicit Experiment(const Layout& layout) : layout_(layout), size_(roundedSize(layout)) {
    for (auto& copy : copies_) copy.resize(layout.whole.size() / wordSize);
    if (const int refused = pthread_key_create(&key_, nullptr)) fail(refused);
    stack_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack_ != MAP_FAILED) return;
    pthread_key_delete(key_);
    fail(ENOMEM);
  }

  ~Experiment() {
    munmap(stack_, size_);
    pthread_key_delete(key_);
  }

  Experiment(const Experiment&) = delete;
  Experiment& operator=(const Experiment&) = delete;

  // The thread is detached, so that its copies are too and no one can wait to join them.
  void run() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack_, size_);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const int refused = pthread_create(&thread, &attributes, body, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    if (refused) fail(refused);
    while (endedThread_.load() == 0) futexWait(endedThread_, 0);
    tsanAcquire(this);
    // A detached thread's end has no event, and its stack must stay until then.
    while (systemCall(SYS_tgkill, getpid(), endedThread_.load(), 0) == 0)
      systemCall(SYS_sched_yield);
  }

  [[nodiscard]] Word word(Step step, Offset offset) const {
    return copies_[step][static_cast<std::size_t>((offset - layout_.whole.begin) / wordSize)];
  }

  template <class Test>
  [[nodiscard]] std::vector<Offset> find(Range range, Test test) const {
    std::vector<Offset> found;
    range = range.inWords();
    for (Offset offset = range.begin; offset < range.end; offset += wordSize) {
      if (test(offset)) found.push_back(offset);
    }
    return found;
  }

  [[nodiscard]] std::vector<Offset> changedBetween(Step before, Step after, Range range) const {
    return find(range, [&](Offset offset) { return word(after, offset) != word(before, offset); });
  }

  [[nodiscard]] std::vector<Offset> changedByMalloc(Range range) const {
    // The lookup allocates too, if the C++ library came with a plugin.
    return changedBetween(onTsanFiber, allocated, range);
  }

  [[nodiscard]] Range stack() const {
    const Offset bottom = pointer.offsetOf(stack_);
    return {bottom, bottom + static_cast<Offset>(size_)};
  }

  std::vector<Word> takeFirstCopy() { return std::move(copies_[start]); }

  ThreadPointer pointer;
  Word tsanFiber = 0;
  std::bitset<PTHREAD_KEYS_MAX> keysAfterMalloc;
  bool settingAKeyIsFlagged = false;
  bool hidingIsHarmless = false;

 private:
  static std::size_t roundedSize(const Layout& layout) noexcept {
    return (probeStackRoom + layout.whole.size() + layout.alignment) / pageSize() * pageSize();
  }

  [[noreturn]] static void fail(int error) {
    throw std::system_error(error, std::generic_category(),
                            "weft: cannot start the thread weft-setup");
  }

  static void* body(void* data) {
    auto& self = *static_cast<Experiment*>(data);
    self.perform();
    std::atomic<std::uint32_t>& ended = self.endedThread_;
    tsanRelease(&self);
    ended.store(static_cast<std::uint32_t>(systemCall(SYS_gettid)));
    futexWake(&ended);
    return nullptr;
  }

  WEFT_UNSANITIZED void copy(Step step) noexcept {
    Word* next = copies_[step].data();
    for (Offset offset = layout_.whole.begin; offset < layout_.whole.end; offset += wordSize) {
      *next++ = pointer.at<volatile Word>(offset);
    }
  }

  static void noteKeys(std::bitset<PTHREAD_KEYS_MAX>& keys) noexcept {
    for (pthread_key_t key = 0; key < keys.size(); ++key) keys[key] = pthread_getspecific(key);
  }

  WEFT_UNSANITIZED void perform() noexcept {
    pointer = ThreadPointer::current();
    copy(start);

    // On a fiber of its own, TSan leaves its state in thread-local storage alone.
    void* const tsanThread = __tsan_create_fiber ? __tsan_get_current_fiber() : nullptr;
    void* const fiber = tsanThread ? __tsan_create_fiber(0) : nullptr;
    tsanFiber = reinterpret_cast<Word>(fiber);
    if (fiber) __tsan_switch_to_fiber(fiber, 0);
    copy(onTsanFiber);

    [[maybe_unused]] void* volatile used = abi::__cxa_get_globals();  // Through `__tls_get_addr`.
    copy(lookedUpTls);

    for (int i = 0; i < 2; ++i) {
      used = std::malloc(24);
      std::free(used);
    }
    errno = 0;
    copy(allocated);
    noteKeys(keysAfterMalloc);

    // In another locale these might load a character set, and so wait for the loader.
    const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    uselocale(plain);
    used = strerror(-1);
    used = strsignal(-1);
    char random = 0;
    [[maybe_unused]] const auto size = getrandom(&random, 1, GRND_NONBLOCK);
    copy(usedLibc);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(plain);

    auto& flag = pointer.at<volatile bool>(layout_.keysUsed);
    flag = false;
    pthread_setspecific(key_, this);
    settingAKeyIsFlagged = flag;
    flag = true;

    // An OS thread that a virtual one starts inherits this, and must still learn its real priority.
    constexpr int ownAttributes = 0x1 | 0x8;  // ATTR_FLAG_DETACHSTATE and ATTR_FLAG_STACKADDR
    if ((pointer.at<int>(layout_.flags) & ownAttributes) == ownAttributes) {
      hideFromDebuggers(layout_, pointer);
      int policy = 0;
      sched_param parameters{};
      hidingIsHarmless = pthread_getschedparam(pthread_self(), &policy, &parameters) != 0 ||
                         parameters.sched_priority >= 0;
    }

    if (!fiber) return;
    __tsan_switch_to_fiber(tsanThread, 0);
    __tsan_destroy_fiber(fiber);
  }

  const Layout& layout_;
  std::size_t size_;
  void* stack_ = nullptr;
  pthread_key_t key_{};
  std::array<std::vector<Word>, stepCount> copies_;
  std::atomic<std::uint32_t> endedThread_{0};
};

void append(std::vector<Offset>& to, const std::vector<Offset>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void findDescriptorFields(const Layout& layout, const Experiment& seen, ProbeResult& result) {
  const auto only = [&](const char* assumption, auto test) {
    const std::vector<Offset> found =
        seen.find({layout.descriptor.begin, layout.descriptor.end - wordSize}, test);
    check(found.size() == 1, assumption);
    return found.front();
  };
  const auto holds = [&](Offset offset, Word value) { return seen.word(start, offset) == value; };
  const Word base = seen.pointer.address();

  result.stackBottom = only("a descriptor has its stack's address and size", [&](Offset offset) {
    return holds(offset, base + result.stack.begin) &&
           holds(offset + wordSize, result.stack.size());
  });
  result.stackSize = result.stackBottom + wordSize;

  // The kernel's `robust_list_head`: an empty ring, and the way from an entry to its lock word.
  constexpr Word toLockWord = -(offsetof(__pthread_mutex_s, __list) + wordSize);
  result.robustList = only("a descriptor has a list of robust mutexes", [&](Offset offset) {
    return holds(offset, base + offset) && holds(offset + wordSize, toLockWord);
  });

  check(seen.settingAKeyIsFlagged, "a descriptor has a flag for keys after their values");
  check(seen.hidingIsHarmless, "a descriptor's flags follow its state of cancellation");
  result.unfreeableWords = seen.changedBetween(allocated, usedLibc, layout.descriptor);
}

void findAllocatorState(const Layout& layout, const Experiment& seen,
                        const std::vector<ModuleBlock>& modules, ProbeResult& result) {
  if (!layout.staticProgram || __libc_mallinfo2) {
    result.lentWords = seen.changedByMalloc(result.libcBlock);
    check(result.lentWords.size() <= maxMallocWords, "its malloc keeps only a few words a thread");
  }
  // An allocator inside the program cannot be told from it, and so starts afresh in each thread.
  for (const ModuleBlock& module : modules) {
    if (module.isProgram || !module.permanent || module.range.begin == result.libcBlock.begin ||
        seen.changedByMalloc(module.range).empty()) {
      continue;
    }
    result.allocatorBlock = module.range;
    result.allocatorKeys = seen.keysAfterMalloc;
  }
}

void findSanitizerState(const Layout& layout, const Experiment& seen,
                        const std::vector<ModuleBlock>& modules, ProbeResult& result) {
  append(result.lentWords, seen.changedByMalloc(layout.tlsInUse()));
  if (seen.tsanFiber) {
    const std::vector<Offset> current = seen.find(layout.tlsInUse(), [&](Offset offset) {
      return seen.word(onTsanFiber, offset) == seen.tsanFiber;
    });
    check(!current.empty(), "ThreadSanitizer names the running fiber in its thread-local storage");
    append(result.lentWords, current);
    const auto code = reinterpret_cast<Word>(__tsan_acquire);
    for (const ModuleBlock& module : modules) {
      if (!module.isProgram && code >= module.codeBegin && code < module.codeEnd)
        result.tsanBlock = module.range;
    }
  }
  result.sanitizerKeys = seen.keysAfterMalloc;
  const auto firstBlock =
      static_cast<Offset>(seen.word(start, layout.keyBlocks) - seen.pointer.address());
  for (std::size_t key = 0; key < result.sanitizerKeys.size(); ++key) {
    if (!result.sanitizerKeys[key]) continue;
    check(key < KeyValue::perBlock, "a sanitizer's keys are among the first 32");
    result.lentWords.push_back(
        firstBlock + static_cast<Offset>(key * sizeof(KeyValue) + offsetof(KeyValue, value)));
  }
}

}  // namespace

ProbeResult probeThread(const Layout& layout) {
  Experiment seen(layout);
  seen.run();

  ProbeResult result;
  result.pointer = seen.pointer;
  result.stack = seen.stack();
  const std::vector<ModuleBlock> modules = layout.modules();
  const Offset errorNumber = ThreadPointer::current().offsetOf(&errno);
  const auto libc = std::ranges::find_if(
      modules, [&](const ModuleBlock& module) { return module.range.contains(errorNumber); });
  check(libc != modules.end(), "its own thread-local variables are in static storage");
  result.libcBlock = libc->range;

  findDescriptorFields(layout, seen, result);
  if (hasSanitizer()) {
    findSanitizerState(layout, seen, modules, result);
  } else {
    findAllocatorState(layout, seen, modules, result);
  }
  result.fresh = seen.takeFirstCopy();
  return result;
}

}  // namespace weft::detail::glibc
