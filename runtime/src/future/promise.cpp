#include <future>
#include <weft/promise.hpp>

#include "runtime/src/task/completion.hpp"

namespace weft::detail {
namespace {

class PromiseState final : public Completion {
 public:
  PromiseState() noexcept : Completion(HasReader::yes) {}

  /// `decide` is called by the first caller only. Its exception becomes the outcome.
  template <class Decide>
  bool settle(Decide decide) noexcept {
    if (claimed_.exchange(true)) return false;
    const CompletionRef stillThere =
        share();  // A waiter may destroy the promise as soon as it wakes.
    try {
      decide(payload());
    } catch (...) {
      setFailure(std::current_exception());
    }
    finish();
    return true;
  }

  void requestCancel(CancelReason reason) noexcept override {
    settle([&](Payload&) { setCancelled(reason); });
  }

  // If its future is gone too, nobody was waiting for the result.
  void breakIfUnsettled() noexcept {
    settle([&](Payload&) {
      if (hasReader()) throw std::future_error(std::future_errc::broken_promise);
    });
  }

  [[nodiscard]] std::string_view origin() const noexcept override { return "promise"; }

 private:
  [[nodiscard]] bool needsCaller() noexcept override { return false; }
  [[nodiscard]] WaitReason reasonToWait() const noexcept override { return WaitReason::promise; }

  std::atomic<bool> claimed_{false};
};

PromiseState& stateOf(const CompletionRef& state) { return static_cast<PromiseState&>(*state); }

}  // namespace

PromiseCore::PromiseCore(const Recipe& result)
    : state_(&Completion::create<PromiseState>(result)), reader_(CompletionRef(state_.get())) {}

PromiseCore::~PromiseCore() {
  reader_ = {};
  if (state_) static_cast<PromiseState*>(state_.get())->breakIfUnsettled();
}

ResultRef PromiseCore::takeReader() {
  if (!reader_.completion())
    throw std::logic_error("weft: this promise has given out its future already");
  return std::move(reader_);
}

bool PromiseCore::setValue(void (*store)(Payload& result, void* value), void* value) {
  return stateOf(state_).settle([&](Payload& result) { store(result, value); });
}

bool PromiseCore::setException(std::exception_ptr error) {
  if (!error) throw std::invalid_argument("weft: setException needs an exception");
  return stateOf(state_).settle([&](Payload&) { std::rethrow_exception(std::move(error)); });
}

}  // namespace weft::detail
