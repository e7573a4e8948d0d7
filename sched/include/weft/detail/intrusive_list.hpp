#pragma once

namespace weft::detail {

/// The links that let a `T` stand in one `IntrusiveList<T>`.
template <class T>
struct ListLinks {
  T* listPrev = nullptr;
  T* listNext = nullptr;
};

/// A doubly linked list that never allocates and does not own its items.
template <class T>
class IntrusiveList {
 public:
  [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }
  [[nodiscard]] T* front() const noexcept { return head_; }
  [[nodiscard]] T* back() const noexcept { return tail_; }
  [[nodiscard]] static T* next(T& item) noexcept { return links(item).listNext; }

  /// For an item that is in this list or in none.
  [[nodiscard]] bool contains(T& item) const noexcept {
    return links(item).listPrev != nullptr || head_ == &item;
  }

  void pushBack(T& item) noexcept {
    links(item) = {tail_, nullptr};
    (tail_ ? links(*tail_).listNext : head_) = &item;
    tail_ = &item;
  }

  void pushFront(T& item) noexcept {
    links(item) = {nullptr, head_};
    (head_ ? links(*head_).listPrev : tail_) = &item;
    head_ = &item;
  }

  void insertBefore(T& item, T& other) noexcept {
    T* before = links(other).listPrev;
    links(item) = {before, &other};
    (before ? links(*before).listNext : head_) = &item;
    links(other).listPrev = &item;
  }

  void remove(T& item) noexcept {
    T* before = links(item).listPrev;
    T* after = links(item).listNext;
    (before ? links(*before).listNext : head_) = after;
    (after ? links(*after).listPrev : tail_) = before;
    links(item) = {};
  }

  T* popFront() noexcept {
    T* item = head_;
    if (item) remove(*item);
    return item;
  }

 private:
  static ListLinks<T>& links(T& item) noexcept { return item; }

  T* head_ = nullptr;
  T* tail_ = nullptr;
};

}  // namespace weft::detail
