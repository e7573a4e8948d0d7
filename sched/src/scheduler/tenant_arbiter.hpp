#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "sched/src/base/kernel.hpp"

namespace weft::detail {

/// Divides one carrier's time equally between tenants and other fibers while both want it. The
/// others switch from one to the next until maintenance is due, so their run is timed as a whole.
/// Only that carrier uses it.
class TenantArbiter {
 public:
  using Time = std::chrono::nanoseconds;

  [[nodiscard]] bool othersAreDue() const noexcept { return tenantsLead_ >= Time(0); }
  [[nodiscard]] bool timingOthers() const noexcept { return othersSince_.has_value(); }

  void startTimingOthers() noexcept { othersSince_ = RealClock::now(); }

  /// Charges the others for the time since `startTimingOthers`, or for `fixed` if that is given.
  void stopTimingOthers(std::optional<Time> fixed) noexcept {
    if (!othersSince_) return;
    const Time used = fixed ? *fixed : RealClock::now() - *othersSince_;
    tenantsLead_ = std::max(tenantsLead_ - used, -maxLead);
    othersSince_.reset();
  }

  void chargeTenants(Time used) noexcept { tenantsLead_ = std::min(tenantsLead_ + used, maxLead); }

 private:
  // Neither side saves up more of the carrier than this.
  static constexpr Time maxLead = std::chrono::milliseconds(2);

  Time tenantsLead_{0};
  std::optional<RealTime> othersSince_;
};

}  // namespace weft::detail
