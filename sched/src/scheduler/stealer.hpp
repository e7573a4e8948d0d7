#pragma once

#include "core_shared.hpp"

namespace weft::detail {

/// One carrier's side of work stealing: which victim to try, and whether stealing pays. Only that
/// carrier uses it, on its system stack.
class Stealer {
 public:
  explicit Stealer(CoreShared& own) noexcept
      : own_(own), lastVictim_(own.index()), lastBalanced_(own.index()) {}

  /// Looks for work for about as long as it takes to sleep and be woken. Returns whether the
  /// carrier has a runnable fiber now.
  bool search() noexcept;

  /// For a carrier that has run out of work. If its last stolen batch was over too soon to be worth
  /// moving, this makes thieves leave that victim alone for a while.
  void judgeLastSteal() noexcept;

  /// Takes the queues of stuck carriers, and evens out the queue of one other. A carrier that
  /// always has a little to do never searches, so it must call this once a tick.
  void balance() noexcept;

 private:
  CoreShared& nextVictim() noexcept;
  [[nodiscard]] bool spinningMayPay() const noexcept;
  bool stealFromGroup(std::size_t group) noexcept;
  bool stealFrom(CoreShared& victim) noexcept;

  CoreShared& own_;
  std::size_t lastVictim_;
  std::size_t lastBalanced_;
  CoreShared* victimToJudge_ = nullptr;
  RealTime stealPaysOffAt_;
};

}  // namespace weft::detail
