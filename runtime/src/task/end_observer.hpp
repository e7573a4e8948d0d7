#pragma once

namespace weft::detail {

/// Hears of a completion's end, on the thread that ends it. It cannot be taken back, so it must
/// live until then. It must not wait or run user code.
class EndObserver {
 public:
  virtual void onEnd() noexcept = 0;

 protected:
  ~EndObserver() = default;

 private:
  friend class Completion;

  EndObserver* nextObserver_ = nullptr;
};

}  // namespace weft::detail
