#include <weft/executor_service.hpp>

#include "executor_core.hpp"
#include "static_executors.hpp"

// Each call works on its own reference to the core, since a task may destroy the handle meanwhile.

namespace weft {

Rejected::Rejected(RejectReason reason, const std::string& executorName,
                   std::chrono::nanoseconds retryAfter)
    : runtime_error("weft: executor \"" + executorName + "\" rejected a task: " +
                    (reason == RejectReason::overloaded ? "its queue is full" : "it is shut down")),
      reason_(reason),
      retryAfter_(retryAfter) {}

ExecutorService::ExecutorService(std::shared_ptr<detail::ExecutorCore> core) noexcept
    : core_(std::move(core)) {
  detail::noteIfStatic(this, core_);
}

ExecutorService::ExecutorService(ExecutorService&& other) noexcept
    : ExecutorService(std::move(other.core_)) {}

ExecutorService& ExecutorService::operator=(ExecutorService&& other) noexcept {
  if (this != &other) {
    if (core_) core_->close();
    core_ = std::move(other.core_);
    detail::noteIfStatic(this, core_);
  }
  return *this;
}

ExecutorService::~ExecutorService() {
  if (core_) core_->close();
}

const std::shared_ptr<detail::ExecutorCore>& ExecutorService::core() const {
  if (!core_) throw Rejected(RejectReason::shutDown, "(moved from)");
  return core_;
}

void ExecutorService::setMaxRunning(std::optional<std::size_t> count) {
  std::shared_ptr(core())->setMaxRunning(detail::AdmissionLimits::maxRunningFrom(count));
}

void ExecutorService::shutdown() noexcept {
  if (const auto core = core_) core->shutdown();
}

void ExecutorService::shutdownNow() noexcept {
  if (const auto core = core_) core->shutdownNow();
}

bool ExecutorService::stop(Deadline grace) noexcept {
  const auto core = core_;
  return !core || core->stop(grace);
}

ExecutorStats ExecutorService::stats() const noexcept {
  return core_ ? core_->stats() : ExecutorStats();
}

bool ExecutorService::awaitTermination(Deadline deadline) {
  const auto core = core_;
  return !core || core->awaitTermination(deadline);
}

}  // namespace weft
