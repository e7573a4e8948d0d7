#pragma once

#include "stealer.hpp"
#include "tenant_arbiter.hpp"

namespace weft::detail {

class Core;

/// Decides what one carrier runs next when no fiber has switched straight to another: its own
/// queue, a tenant's, a stolen fiber, or nothing, and then it sleeps. Only that carrier uses it, on
/// its system stack.
class WorkFinder {
 public:
  explicit WorkFinder(Core& core) noexcept;

  /// Returns null if the carrier is a spare that has retired, and has passed its queue on.
  Fiber* find() noexcept;

  /// Call it when a tenant's fiber has left the carrier.
  void chargeTenant(bool yielded) noexcept;
  /// Call it when a fiber has been preempted.
  void notePreemption() noexcept;

 private:
  Fiber* pickAmongTenantsAndOthers() noexcept;
  Fiber* pickFromOwnQueue() noexcept;
  Fiber* pickAnyPreempted() noexcept;
  [[nodiscard]] bool isSurplus() const noexcept;
  void passQueueOn() noexcept;
  void maintenance() noexcept;
  [[nodiscard]] bool mustStayAwake() const noexcept;
  void waitForWork() noexcept;
  void sleep() noexcept;

  Core& core_;
  Scheduler& scheduler_;
  std::size_t index_;
  std::uint64_t lastPreemptedRun_ = 0;  // When one ended or was made due, as `Activity::time`.
  Stealer stealer_;
  TenantArbiter tenants_;
};

}  // namespace weft::detail
