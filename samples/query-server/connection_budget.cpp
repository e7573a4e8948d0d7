#include "connection_budget.hpp"

#include <algorithm>

namespace query {

// Returns the one to use, or none if the caller is to open it.
ConnectionBudget::Connections ConnectionBudget::take(const std::filesystem::path& file) {
  Connections taken;
  Connections evicted;  // Closed after the lock is free.
  const std::lock_guard held(mutex_);
  const auto own = std::find_if(idle_.begin(), idle_.end(),
                                [&](const Connection& each) { return each.file == &file; });
  if (own != idle_.end()) {
    taken.splice(taken.end(), idle_, own);
  } else if (!idle_.empty() && idle_.size() + busy_ >= size_) {
    evicted.splice(evicted.end(), idle_, std::prev(idle_.end()));
  }
  ++busy_;
  return taken;
}

void ConnectionBudget::giveBack(Connections& taken) {
  const std::lock_guard held(mutex_);
  idle_.splice(idle_.begin(), taken);
  --busy_;
}

void ConnectionBudget::use(const std::filesystem::path& file,
                           const std::function<void(ReadOnlyDatabase&)>& work) {
  Connections taken = take(file);
  auto giveBackLater = [this](Connections* own) { giveBack(*own); };
  const std::unique_ptr<Connections, decltype(giveBackLater)> loan(&taken, giveBackLater);
  if (taken.empty()) taken.emplace_back(file);
  work(taken.front().database);
}

Rows ConnectionBudget::run(const std::filesystem::path& file, const std::string& sql,
                           std::size_t mostBytes, const std::function<bool()>& keepGoing) {
  Rows rows;
  use(file, [&](ReadOnlyDatabase& database) { rows = database.run(sql, mostBytes, keepGoing); });
  return rows;
}

}  // namespace query
