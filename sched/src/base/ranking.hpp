#pragma once

#include <boost/intrusive/set.hpp>

#include "assert.hpp"

namespace weft::detail {

/// Items in order of a key, and equal ones in order of placing. It owns none of them and never
/// allocates, so it may be used under an `AdaptiveLock`. Changes take logarithmic time.
template <class Item, class Key>
class Ranking {
 public:
  /// What an item needs for each ranking that it can be in.
  class Entry : public boost::intrusive::set_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::normal_link>> {
   public:
    [[nodiscard]] bool ranked() const noexcept { return item_ != nullptr; }
    [[nodiscard]] Item& item() const noexcept { return *item_; }
    [[nodiscard]] Key key() const noexcept { return key_; }

    friend bool operator<(const Entry& a, const Entry& b) noexcept { return a.key_ < b.key_; }

   private:
    friend class Ranking;

    Item* item_ = nullptr;
    Key key_{};
  };

  /// Adds the item, or moves it if its key has changed.
  void place(Entry& entry, Item& item, Key key) noexcept {
    WEFT_ASSERT(!entry.ranked() || entry.item_ == &item);
    if (entry.ranked() && entry.key_ == key) return;
    remove(entry);
    entry.item_ = &item;
    entry.key_ = key;
    entries_.insert(entry);
  }

  /// Does nothing if the entry is not ranked.
  void remove(Entry& entry) noexcept {
    if (!entry.ranked()) return;
    entries_.erase(entries_.iterator_to(entry));
    entry.item_ = nullptr;
  }

  /// Returns the entry with the least key, or null.
  [[nodiscard]] const Entry* first() const noexcept {
    return entries_.empty() ? nullptr : &*entries_.begin();
  }

  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }

 private:
  boost::intrusive::multiset<Entry, boost::intrusive::constant_time_size<false>> entries_;
};

}  // namespace weft::detail
