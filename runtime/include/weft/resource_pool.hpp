#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <weft/duration.hpp>
#include <weft/executor_service.hpp>

namespace weft {

struct ResourcePoolOptions {
  /// The most resources that there are at once. Zero throws `std::invalid_argument`.
  std::size_t size = 0;
  /// Further callers of `acquire` are rejected. Zero means that none waits. The default is no
  /// limit.
  std::optional<std::size_t> maxWaiting{};
  /// The pool makes resources ahead of need until this many are idle, as far as `size` allows. It
  /// begins once the runtime has started. More than `size` throws `std::invalid_argument`, as does
  /// zero for any of the times below.
  std::size_t minIdle = 0;
  /// A resource that has been idle this long is destroyed, if more than `minIdle` are idle.
  std::optional<Duration> idleTimeout{};
  /// A resource of this age is destroyed once it is not leased.
  std::optional<Duration> maxLifetime{};
  /// How long making one resource may take, as by `withTimeout`, whether or not a caller still
  /// waits.
  Duration makeTimeout = std::chrono::seconds(30);
};

struct ResourcePoolStats {
  std::size_t idle = 0;
  std::size_t leased = 0;   ///< With those that are being made, checked or destroyed.
  std::size_t waiting = 0;  ///< The callers that need a lease to end.

  bool operator==(const ResourcePoolStats&) const = default;
};

namespace detail {

class PoolCore;
struct PoolSlot;

using AnyResource = std::unique_ptr<void, void (*)(void*)>;

/// `Lease<T>` without its type.
class WEFT_API AnyLease {
 public:
  AnyLease() noexcept = default;
  AnyLease(AnyLease&& other) noexcept { *this = std::move(other); }
  AnyLease& operator=(AnyLease&& other) noexcept;
  ~AnyLease() { release(); }

  explicit operator bool() const noexcept { return resource_ != nullptr; }

  /// Gives the resource back before the destructor would.
  void release() noexcept;
  /// Destroys a broken resource. The pool may then make a new one.
  void discard() noexcept;

 protected:
  [[nodiscard]] void* get() const noexcept { return resource_; }

 private:
  friend class AnyPool;

  void end(bool reusable) noexcept;

  // All three are set while the lease holds a resource, and it owns the slot.
  std::shared_ptr<PoolCore> pool_;
  PoolSlot* slot_ = nullptr;
  void* resource_ = nullptr;
  int exceptionsBefore_ = 0;
};

/// `ResourcePool<T>` without its type.
class WEFT_API AnyPool {
 public:
  [[nodiscard]] ResourcePoolStats stats() const noexcept;
  /// Destroys the idle resources now, and those that are leased or being made when they come back.
  /// The pool goes on with new ones.
  void clear() noexcept;
  /// Makes each `acquire` that is waiting now throw `error`. Later calls are not affected. Throws
  /// `std::invalid_argument` for null.
  void failWaiting(const std::exception_ptr& error);

  AnyPool(const AnyPool&) = delete;
  AnyPool& operator=(const AnyPool&) = delete;

 protected:
  AnyPool(ResourcePoolOptions options, std::function<AnyResource()> make,
          std::function<bool(void*)> isSound);
  /// Cancels the making of resources, and parks until that has ended.
  ~AnyPool();

  /// Throws if `error` is null.
  AnyLease lease(Deadline deadline, std::error_code* error);

 private:
  std::shared_ptr<PoolCore> core_;
};

}  // namespace detail

/// The use of one of a pool's resources, which goes back when this is destroyed. If that happens
/// because of an exception, the resource may be half-way through something, and is discarded. It
/// may outlive its pool.
template <class T>
class Lease : public detail::AnyLease {
 public:
  Lease() noexcept = default;
  explicit Lease(AnyLease lease) noexcept : AnyLease(std::move(lease)) {}

  T& operator*() const noexcept { return *operator->(); }
  T* operator->() const noexcept { return static_cast<T*>(get()); }
};

/// A bounded set of things that are costly to make, such as connections. It makes them as they are
/// needed, and serves its callers first come, first served. Any threads may call it at once.
template <class T>
class ResourcePool : public detail::AnyPool {
 public:
  /// `make` runs on a virtual thread of the pool's own. It goes on if its caller gives up, and the
  /// resource then joins the pool. `isSound` runs on the thread that acquires, under its deadline
  /// as by `withTimeout` but for at least 100 ms, and an idle resource that fails it is destroyed.
  /// Both may run on several threads at once.
  template <class Make>
  ResourcePool(ResourcePoolOptions options, Make make, std::function<bool(T&)> isSound = nullptr)
      : AnyPool(
            options,
            [make = std::move(make)] {
              return detail::AnyResource(new T(make()),
                                         [](void* own) { delete static_cast<T*>(own); });
            },
            untyped(std::move(isSound))) {}

  /// Parks until it has a resource. Throws `TimedOut`, `Rejected` if too many wait, `Cancelled`,
  /// and whatever `make` or `isSound` throws.
  [[nodiscard]] Lease<T> acquire(Deadline deadline = {}) {
    return Lease<T>(lease(deadline, nullptr));
  }

  /// The same, with an empty lease and `std::errc::timed_out` or
  /// `std::errc::resource_unavailable_try_again` in place of the first two.
  [[nodiscard]] Lease<T> acquire(Deadline deadline, std::error_code& error) {
    return Lease<T>(lease(deadline, &error));
  }

 private:
  static std::function<bool(void*)> untyped(std::function<bool(T&)> isSound) {
    if (!isSound) return nullptr;
    return [isSound = std::move(isSound)](void* own) { return isSound(*static_cast<T*>(own)); };
  }
};

}  // namespace weft
