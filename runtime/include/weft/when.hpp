#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <tuple>
#include <variant>
#include <vector>
#include <weft/future.hpp>

namespace weft {

namespace detail {

/// Which end settles the matter for a group of tasks.
enum class Decisive { none, failure, success, any };

/// Parks until one of the tasks ends in a decisive way, all have ended or the time is up. Then
/// cancels the rest and waits for them, also before it throws `Cancelled`. Returns the decisive
/// one, or else the first that ended. Unless `decisive` is `none`, all their failures then count as
/// read.
WEFT_API std::size_t decide(const TaskSet& set, Decisive decisive, Deadline deadline = {});

/// Throws `std::invalid_argument` for none.
WEFT_API void requireTasks(std::size_t count);

template <class T>
TaskSet tasksOf(const std::vector<Future<T>>& futures) {
  TaskSet tasks;
  tasks.reserve(futures.size());
  for (const Future<T>& future : futures) tasks.add(FutureAccess::completionOf(future));
  return tasks;
}

/// What stands for a `T` in a tuple or a vector.
template <class T>
using Element =
    std::conditional_t<std::is_void_v<T>, std::monostate,
                       std::conditional_t<std::is_reference_v<T>,
                                          std::reference_wrapper<std::remove_reference_t<T>>, T>>;

template <class T>
Element<T> elementOf(Future<T>& future) {
  if constexpr (std::is_void_v<T>) {
    future.get();
    return {};
  } else {
    return future.get();
  }
}

/// Waits for all. Throws the first failure, or with none follows a cancellation.
WEFT_API void awaitAll(const TaskSet& set);

template <class Fn>
auto combine(Fn body) {
  using T = ResultOf<Fn>;
  return Future<T>(startCombinator(recipeFor<T>(std::move(body))));
}

}  // namespace detail

// The future that each of these returns is ready only when all of the tasks have ended, so what
// they captured may then go. Cancelling it cancels them all. It counts as reading their failures.

/// All the results in order, or `void` for `void`. The first failure cancels the others, and is the
/// new future's.
template <class T>
auto whenAll(std::vector<Future<T>> futures) {
  auto tasks = detail::tasksOf(futures);
  return detail::combine([tasks = std::move(tasks), futures = std::move(futures)]() mutable {
    detail::awaitAll(tasks);
    if constexpr (!std::is_void_v<T>) {
      std::vector<detail::Element<T>> results;
      results.reserve(futures.size());
      for (Future<T>& future : futures) results.push_back(future.get());
      return results;
    }
  });
}

/// The same for results of different types, in a tuple. A `void` becomes a `std::monostate`.
template <class... T>
Future<std::tuple<detail::Element<T>...>> whenAll(Future<T>... futures) {
  detail::TaskSet tasks;
  (tasks.add(detail::FutureAccess::completionOf(futures)), ...);
  return detail::combine([tasks = std::move(tasks), ... futures = std::move(futures)]() mutable {
    detail::awaitAll(tasks);
    return std::tuple<detail::Element<T>...>{detail::elementOf(futures)...};
  });
}

/// The result or the failure of the first to end. It cancels the others. Throws
/// `std::invalid_argument` if there are none.
template <class T>
Future<T> whenAny(std::vector<Future<T>> futures) {
  detail::requireTasks(futures.size());
  auto tasks = detail::tasksOf(futures);
  return detail::combine([tasks = std::move(tasks), futures = std::move(futures)]() mutable -> T {
    const std::size_t first = detail::decide(tasks, detail::Decisive::any);
    detail::followCancellation(tasks.tasks()[first]);
    return futures[first].get();
  });
}

template <class T, std::same_as<Future<T>>... More>
Future<T> whenAny(Future<T> first, More... more) {
  std::vector<Future<T>> futures;
  futures.push_back(std::move(first));
  (futures.push_back(std::move(more)), ...);
  return whenAny(std::move(futures));
}

}  // namespace weft
