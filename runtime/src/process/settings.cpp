#include "settings.hpp"

#include <strings.h>

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "sched/src/base/cpu_budget.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t maxCarriers = 1024;
constexpr std::size_t standardMaxSpareCarriers = 512;
constexpr std::size_t spareCarriersLimit = 16384;
constexpr std::size_t standardStackSize = std::size_t{1} << 20;
constexpr std::size_t defaultBlockingThreads = 512;

// An empty variable counts as unset.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

[[noreturn]] void refuse(const char* name, const std::string& expected) {
  throw std::invalid_argument(std::string("weft: ") + name + " is \"" + variable(name) +
                              "\"; it must be " + expected);
}

// The first choice is the default.
template <class T>
T choose(const char* name, std::initializer_list<std::pair<const char*, T>> choices) {
  const std::string value = variable(name);
  std::string expected;
  for (const auto& [word, choice] : choices) {
    if (value.empty() || strcasecmp(value.c_str(), word) == 0) return choice;
    expected += (expected.empty() ? "one of " : ", ") + std::string(word);
  }
  refuse(name, expected);
}

std::optional<std::size_t> countIn(const char* name, std::size_t min, std::size_t max) {
  const std::string value = variable(name);
  if (value.empty()) return std::nullopt;
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  if (error != std::errc() || end != value.data() + value.size() || count < min || count > max) {
    refuse(name, "a number from " + std::to_string(min) + " to " + std::to_string(max));
  }
  return count;
}

std::size_t defaultCarriers() {
  const std::optional<std::size_t> count = countIn("WEFT_CARRIERS", 1, maxCarriers);
  return count ? *count : std::min(availableCpus(), maxCarriers);
}

std::size_t defaultMaxSpareCarriers() {
  return countIn("WEFT_MAX_SPARE_CARRIERS", 0, spareCarriersLimit)
      .value_or(standardMaxSpareCarriers);
}

// A number of bytes, or of K, M or G, each 1,024 of the one before. "KB" and "KiB" mean the same.
std::size_t defaultStackSize() {
  const std::string value = variable("WEFT_STACK_SIZE");
  if (value.empty()) return standardStackSize;
  std::size_t count = 0;
  const auto [digitsEnd, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  const char* unit = digitsEnd + std::strspn(digitsEnd, " ");
  int shift = 0;
  if (const std::size_t prefix =
          std::string_view("KMG").find(static_cast<char>(std::toupper(*unit)));
      prefix != std::string_view::npos) {
    shift = 10 * static_cast<int>(prefix + 1);
    unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
  }
  if (error != std::errc() || (*unit && strcasecmp(unit, "B") != 0) ||
      count > Stack::maxSize >> shift || count << shift < Stack::minSize) {
    refuse("WEFT_STACK_SIZE", "a size from 16K to 1G, such as 256K or 8M");
  }
  return count << shift;
}

}  // namespace

void validate(const RuntimeOptions& options) {
  if (options.carriers && (*options.carriers < 1 || *options.carriers > maxCarriers)) {
    throw std::invalid_argument("weft: carriers must be from 1 to " + std::to_string(maxCarriers));
  }
  if (options.maxSpareCarriers > spareCarriersLimit) {
    throw std::invalid_argument("weft: maxSpareCarriers must be at most " +
                                std::to_string(spareCarriersLimit));
  }
  if (options.stackSize) StackPool::sizeFor(*options.stackSize);
  AdmissionLimits::from(options);
  if (options.maxBlockingThreads == 0U) {
    throw std::invalid_argument("weft: maxBlockingThreads must be at least 1");
  }
}

void merge(RuntimeOptions& into, const RuntimeOptions& later) {
  const auto take = [&](auto... option) {
    ((into.*option = later.*option ? later.*option : into.*option), ...);
  };
  take(&RuntimeOptions::carriers, &RuntimeOptions::stackSize, &RuntimeOptions::maxBlockingThreads,
       &RuntimeOptions::maxRunning, &RuntimeOptions::maxQueued, &RuntimeOptions::maxQueueDelay,
       &RuntimeOptions::maxSpareCarriers);
}

Settings resolveSettings(const RuntimeOptions& options) {
  return {
      {.carriers = options.carriers ? *options.carriers : defaultCarriers(),
       .maxSpareCarriers =
           options.maxSpareCarriers ? *options.maxSpareCarriers : defaultMaxSpareCarriers(),
       .stackSize = StackPool::sizeFor(options.stackSize ? *options.stackSize : defaultStackSize()),

       .migrate = choose<bool>("WEFT_MIGRATE", {{"on", true}, {"off", false}})},
      options.maxBlockingThreads.value_or(defaultBlockingThreads),
      choose<IoChoice>(
          "WEFT_IO",
          {{"auto", IoChoice::automatic}, {"uring", IoChoice::uring}, {"epoll", IoChoice::epoll}}),
      AdmissionLimits::from(options)};
}

}  // namespace weft::detail
