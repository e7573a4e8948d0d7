#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sched/src/base/adaptive_lock.hpp"

namespace weft::detail {

using SharedName = std::shared_ptr<const std::string>;

/// All executors or jobs, by name. Take its lock before any member's.
///
/// A counter must never fall. So a member that leaves adds its totals to its name's, and the name
/// keeps them for one that takes it later. Only the names that went out of use most recently are
/// kept, since a program may make up a name for each member.
template <class Member, class Totals>
class NameRegistry {
 public:
  /// The members that have one name.
  struct Group : ListLinks<Group> {
    SharedName name;  // Owns the characters of the group's key.
    IntrusiveList<Member> living;
    Totals departed;
  };

  /// It is never destroyed, since executors may be static.
  static NameRegistry& instance() {
    static auto* const registry = new NameRegistry;
    return *registry;
  }

  void add(Member& member, const SharedName& name) {
    Groups fresh;  // Allocated here, and if the name is known freed here, unlocked.
    fresh[*name].name = name;
    const LockGuard held(lock_);
    byName_.merge(fresh);
    Group& group = byName_.find(*name)->second;
    if (unused_.contains(group)) {
      unused_.remove(group);
      --unusedCount_;
    }
    group.living.pushBack(member);
    ++memberCount_;
  }

  /// Calls `addTotals` with the name's totals, under the lock.
  void remove(Member& member, std::string_view name, auto addTotals) noexcept {
    typename Groups::node_type forgotten;  // Freed after the unlock.
    const LockGuard held(lock_);
    Group& group = byName_.find(name)->second;
    group.living.remove(member);
    --memberCount_;
    addTotals(group.departed);
    if (!group.living.empty()) return;
    unused_.pushBack(group);
    if (unusedCount_ < maxUnusedNames) {
      ++unusedCount_;
    } else {
      forgotten = byName_.extract(*unused_.popFront()->name);
    }
  }

  /// Calls `visit(group, items)` under the lock, for each name that begins with `prefix`. It may
  /// append one item for the group and one for each member, and must not allocate.
  template <class Item>
  std::vector<Item> collect(std::string_view prefix, auto visit) {
    std::vector<Item> items;
    UniqueLock held(lock_);
    while (items.capacity() < byName_.size() + memberCount_) {
      const std::size_t count = byName_.size() + memberCount_;
      held.unlock();
      items.reserve(count + count / 8);
      held.lock();
    }
    for (auto each = byName_.lower_bound(prefix);
         each != byName_.end() && each->first.starts_with(prefix); ++each)
      visit(each->second, items);
    return items;
  }

 private:
  using Groups = std::map<std::string_view, Group>;

  static constexpr std::size_t maxUnusedNames = 4096;

  AdaptiveLock lock_;
  Groups byName_ WEFT_GUARDED_BY(lock_);
  std::size_t memberCount_ WEFT_GUARDED_BY(lock_) = 0;
  IntrusiveList<Group> unused_ WEFT_GUARDED_BY(lock_);  // With no living member, oldest first.
  std::size_t unusedCount_ WEFT_GUARDED_BY(lock_) = 0;
};

}  // namespace weft::detail
