#include "settings.hpp"

#include <strings.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "sched/src/base/cpu_budget.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t mostCarriers = 1024;
constexpr std::size_t defaultStackSize = std::size_t{256} << 10;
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

std::size_t defaultCarriers() {
  const std::string value = variable("WEFT_CARRIERS");
  if (value.empty()) return std::min(availableCpus(), mostCarriers);
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  if (error != std::errc() || end != value.data() + value.size() || count < 1 ||
      count > mostCarriers) {
    refuse("WEFT_CARRIERS", "a number from 1 to " + std::to_string(mostCarriers));
  }
  return count;
}

}  // namespace

void validate(const RuntimeOptions& options) {
  if (options.carriers && (*options.carriers < 1 || *options.carriers > mostCarriers)) {
    throw std::invalid_argument("weft: carriers must be from 1 to " + std::to_string(mostCarriers));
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
       &RuntimeOptions::maxRunning, &RuntimeOptions::maxQueued, &RuntimeOptions::maxQueueDelay);
}

Settings resolveSettings(const RuntimeOptions& options) {
  return {{.carriers = options.carriers ? *options.carriers : defaultCarriers(),
           .stackSize = StackPool::sizeFor(options.stackSize.value_or(defaultStackSize)),

           .migrate = choose<bool>("WEFT_MIGRATE", {{"on", true}, {"off", false}})},
          options.maxBlockingThreads.value_or(defaultBlockingThreads),
          choose<IoChoice>("WEFT_IO", {{"auto", IoChoice::automatic},
                                       {"uring", IoChoice::uring},
                                       {"epoll", IoChoice::epoll}}),
          AdmissionLimits::from(options)};
}

}  // namespace weft::detail
