#include <algorithm>
#include <stdexcept>
#include <system_error>
#include <weft/detail/error_report.hpp>
#include <weft/detail/thread_label.hpp>
#include <weft/executor_service.hpp>
#include <weft/future.hpp>
#include <weft/http/router.hpp>
#include <weft/with_timeout.hpp>

#include "path_pattern.hpp"
#include "refusal.hpp"
#include "request_reader.hpp"
#include "syntax.hpp"

namespace weft::http {
namespace {

// Whether the failure is a limit's doing, and no fault of the program's.
bool comesFromLimit(const std::exception& error) noexcept {
  if (const auto* task = dynamic_cast<const TaskCancelled*>(&error)) {
    return task->reason() != CancelReason::requested && task->reason() != CancelReason::replaced;
  }
  const auto* call = dynamic_cast<const std::system_error*>(&error);
  return call && call->code() == std::errc::timed_out;
}

}  // namespace

struct Router::Route {
  [[nodiscard]] bool takes(std::string_view wanted) const noexcept {
    return method == wanted || method == "*" || (method == "GET" && wanted == "HEAD");
  }

  // Of two routes with one pattern, that for `HEAD` must come before that for `GET`.
  [[nodiscard]] bool precedes(const Route& other) const noexcept {
    if (const auto order = pattern.compareSpecificity(other.pattern); std::is_neq(order)) {
      return std::is_lt(order);
    }
    return method != other.method && other.takes(method);
  }

  [[nodiscard]] Response call(Request& request, const Limits& limits) const;

  std::string method;
  detail::PathPattern pattern;
  Handler handler;
  RouteOptions options;
  std::string name = method + ' ' + pattern.text();
  const detail::ThreadLabel* label = &detail::internThreadLabel(name);
};

Response Router::Route::call(Request& request, const Limits& limits) const {
  const Deadline deadline = options.handlerTimeout.value_or(limits.handlerTimeout);
  try {
    Response response = withTimeout(
        deadline, [&] { return detail::answerOrRefuse([&] { return handler(request); }); });
    if (response.status < Status::ok || response.status > Status{599}) {
      throw std::logic_error("weft: a response's status is from 200 to 599, and not " +
                             std::to_string(static_cast<unsigned>(response.status)));
    }
    return response;
  } catch (const Cancelled&) {
    throw;
  } catch (const Rejected& rejected) {
    return unavailable("the service is overloaded", rejected.retryAfter());
  } catch (const std::exception& error) {
    // A library that the handler's deadline has interrupted throws an error of its own.
    if (deadline.passed() || comesFromLimit(error)) {
      return unavailable("the request could not be answered in time", {});
    }
    detail::reportError(name, std::current_exception());
  } catch (...) {
    if (!std::current_exception()) throw;  // The unwinding of `pthread_exit`.
    detail::reportError(name, std::current_exception());
  }
  return failure(Status::internalServerError, "the service has failed; its log says why");
}

Router& Router::add(std::string_view method, std::string_view pattern, Handler handler,
                    RouteOptions options) {
  auto require = [&](bool holds, const char* flaw) {
    if (holds) return;
    throw std::invalid_argument("weft: the route " + std::string(method) + ' ' +
                                std::string(pattern) + ' ' + flaw);
  };
  require(detail::isToken(method), "has a bad method");
  require(handler != nullptr, "has no handler");
  auto added = std::make_shared<const Route>(
      Route{std::string(method), detail::PathPattern(pattern), std::move(handler), options});
  for (const auto& route : routes_) {
    require(route->method != method || !route->pattern.matchesSameAs(added->pattern),
            "is for the same requests as an earlier one");
  }
  const auto place =
      std::ranges::find_if(routes_, [&](const auto& route) { return added->precedes(*route); });
  routes_.insert(place, std::move(added));
  return *this;
}

Response Router::handle(Request& request, const Limits& limits) const {
  return detail::answerOrRefuse([&] { return dispatch(request, limits); });
}

Response Router::dispatch(Request& request, const Limits& limits) const {
  const std::vector<std::string> segments = detail::decodedSegments(request.path());
  std::vector<const Route*> forOtherMethods;
  for (const auto& route : routes_) {
    if (!route->pattern.matches(segments)) continue;
    if (route->takes(request.method())) {
      if (request.hasOwnThread_) detail::labelThisThread(route->label);
      request.params_ = route->pattern.parametersOf(segments);
      admitBody(request, route->options, limits);
      return route->call(request, limits);
    }
    forOtherMethods.push_back(route.get());
  }

  admitBody(request, {}, limits);  // So that the connection can go on.
  if (forOtherMethods.empty()) return failure(Status::notFound, "there is nothing at this path");
  std::vector<std::string_view> methods;
  std::string allowed;
  auto allow = [&](std::string_view method) {
    if (std::ranges::find(methods, method) != methods.end()) return;
    allowed.append(methods.empty() ? "" : ", ").append(method);
    methods.push_back(method);
  };
  for (const Route* route : forOtherMethods) {
    allow(route->method);
    if (route->method == "GET") allow("HEAD");
  }
  Response response = failure(Status::methodNotAllowed, "the methods here are " + allowed);
  response.headers.add("Allow", allowed);
  return response;
}

void Router::admitBody(Request& request, const RouteOptions& options, const Limits& limits) {
  if (!request.reader_) return;
  request.reader_->limitBody(options.maxBody.value_or(limits.maxBody), options.streamBody);
  if (!options.streamBody) request.body();
}

}  // namespace weft::http
