#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <weft/deadline.hpp>
#include <weft/detail/wait_state.hpp>
#include <weft/mutex.hpp>

namespace weft::detail {

/// What a channel needs to know of its item type.
struct ItemType {
  std::size_t size;
  std::align_val_t alignment;
  bool plain;            // Moving one runs no user code.
  bool relocatesSafely;  // If `relocate` throws, the item is as it was.
  void (*moveToSlot)(void* slot, void* item);
  void (*relocate)(void* slot, void* item);  // Copies, where a move could throw half-way.
  void (*moveToOptional)(void* optional, void* item);
  void (*destroy)(void* item) noexcept;
};

template <class T>
inline constexpr ItemType itemType{
    sizeof(T),
    std::align_val_t{alignof(T)},
    std::is_trivially_move_constructible_v<T>&& std::is_trivially_destructible_v<T> &&
        sizeof(T) <= 256,
    std::is_nothrow_move_constructible_v<T> || std::is_copy_constructible_v<T>,
    [](void* slot, void* item) { ::new (slot) T(std::move(*static_cast<T*>(item))); },
    [](void* slot, void* item) { ::new (slot) T(std::move_if_noexcept(*static_cast<T*>(item))); },
    [](void* optional, void* item) {
      static_cast<std::optional<T>*>(optional)->emplace(std::move(*static_cast<T*>(item)));
    },
    [](void* item) noexcept { static_cast<T*>(item)->~T(); }};

/// A queue of items in a ring that grows and shrinks with it. A move that throws leaves it as it
/// was.
class WEFT_API ItemRing {
 public:
  explicit ItemRing(const ItemType& type) noexcept : type_(type) {}
  ~ItemRing();
  ItemRing(const ItemRing&) = delete;
  ItemRing& operator=(const ItemRing&) = delete;

  [[nodiscard]] const ItemType& type() const noexcept { return type_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool mustGrow() const noexcept { return size_ == slotCount_; }
  /// Whether the next `popInto` may allocate.
  [[nodiscard]] bool mayShrink() const noexcept { return size_ - 1 < shrinkBelow_; }
  void grow();
  void push(void* item);
  void popInto(void* optional);

 private:
  [[nodiscard]] void* at(std::size_t position) const noexcept;
  void shrink();
  void resize(std::size_t slotCount);

  const ItemType& type_;
  std::byte* slots_ = nullptr;
  std::size_t slotCount_ = 0;  // Zero or a power of two.
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  std::size_t shrinkBelow_ = 0;
};

/// How `select` waits for something that happens once, such as the end of a task.
struct EventType {
  bool (*hasHappened)(void* source) noexcept;
  /// Queues an armed waiter, or ends its wait if the event has happened.
  void (*enqueue)(void* source, Waiter& waiter) noexcept;
  void (*leave)(void* source, Waiter& waiter) noexcept;
};

/// `Channel<T>` without its type. An `item` points to a `T`, an `optional` to a `std::optional<T>`.
class WEFT_API ChannelCore {
 public:
  /// A send, a receive, an event or, with neither a channel nor an event, a deadline.
  struct Case {
    ChannelCore* channel = nullptr;
    const EventType* event = nullptr;
    void* payload = nullptr;
    Deadline deadline{};
    bool sends = false;
    bool closed = false;  // Set in the chosen case if its channel is closed.

    // For `select` itself.
    bool hasLocked = false;
    Case* inTurn = nullptr;  // The case that is tried in this one's position.
    alignas(void*) std::array<std::byte, 40> waiter{};
  };

  /// Performs one of the cases, parking if need be, and returns its index.
  static std::size_t select(std::span<Case> cases);

  ChannelCore(const ItemType& type, std::size_t capacity) noexcept
      : capacity_(capacity), buffer_(type) {}

  bool send(void* item);
  void receive(void* optional);
  bool sendIfRoom(void* item);
  void receiveIfAny(void* optional);
  [[nodiscard]] std::size_t size() noexcept;
  void close() noexcept;

 private:
  class Selection;
  enum class Attempt { done, closed, mustWait };

  // A guard that gives the right to move items.
  class ItemLock;

  Attempt trySend(void* item, Wakeups& wakeups, ItemLock& items);
  Attempt tryReceive(void* optional, Wakeups& wakeups, ItemLock& items);
  void enqueue(WaitQueue& queue, Waiter& waiter, ItemLock& items) noexcept;
  bool awaitPartner(Waiter& own, bool sends, ItemLock& items);
  void lockItems() noexcept;
  void unlockItems() noexcept;

  // Moving an item may run user code, which may wait, so this is a lock that parks.
  Mutex mutex_;
  std::size_t capacity_;
  ItemRing buffer_;
  AdaptiveLock queueLock_;  // Guards the fields below. `ItemLock` hides that from the analysis.
  WaitQueue senders_;
  WaitQueue receivers_;
  bool closed_ = false;
  bool itemsLocked_ = false;  // For plain items: somebody holds `mutex_`.
};

}  // namespace weft::detail
