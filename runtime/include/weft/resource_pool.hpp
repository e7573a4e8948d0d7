#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <weft/executor_service.hpp>

namespace weft {

struct ResourcePoolOptions {
  /// The most resources that there are at once. Zero throws `std::invalid_argument`.
  std::size_t size = 0;
  /// Further callers of `acquire` are rejected. Zero means that none waits. The default is no
  /// limit.
  std::optional<std::size_t> maxWaiting{};
};

struct ResourcePoolStats {
  std::size_t idle = 0;
  std::size_t leased = 0;  ///< With those that are being made or checked.
  std::size_t waiting = 0;

  bool operator==(const ResourcePoolStats&) const = default;
};

namespace detail {

class PoolCore;

using AnyResource = std::unique_ptr<void, void (*)(void*)>;

/// `Lease<T>` without its type.
class WEFT_API AnyLease {
 public:
  AnyLease() noexcept = default;
  AnyLease(AnyLease&&) noexcept = default;
  AnyLease& operator=(AnyLease&& other) noexcept;
  ~AnyLease() { release(); }

  explicit operator bool() const noexcept { return resource_ != nullptr; }

  /// Gives the resource back before the destructor would.
  void release() noexcept;
  /// Destroys a broken resource. The pool may then make a new one.
  void discard() noexcept;

 protected:
  [[nodiscard]] void* get() const noexcept { return resource_.get(); }

 private:
  friend class PoolCore;

  std::shared_ptr<PoolCore> pool_;  // Set while the lease holds one of the pool's slots.
  AnyResource resource_{nullptr, nullptr};
  int exceptionsBefore_ = 0;
};

/// `ResourcePool<T>` without its type.
class WEFT_API AnyPool {
 public:
  [[nodiscard]] ResourcePoolStats stats() const noexcept;

  AnyPool(const AnyPool&) = delete;
  AnyPool& operator=(const AnyPool&) = delete;

 protected:
  AnyPool(ResourcePoolOptions options, std::function<AnyResource()> make,
          std::function<bool(void*)> isSound);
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
  /// Both functions run on the thread that acquires, under its deadline as by `withTimeout`, and on
  /// several threads at once. A check has at least 100 ms. An idle resource for which `isSound` is
  /// false is destroyed.
  template <class Make>
  ResourcePool(ResourcePoolOptions options, Make make, std::function<bool(T&)> isSound = nullptr)
      : AnyPool(
            options,
            [make = std::move(make)] {
              return detail::AnyResource(new T(make()),
                                         [](void* own) { delete static_cast<T*>(own); });
            },
            [isSound = std::move(isSound)](void* own) {
              return !isSound || isSound(*static_cast<T*>(own));
            }) {}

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
};

}  // namespace weft
