#include "routes.hpp"

#include <nlohmann/json.hpp>
#include <weft/executor_service.hpp>

namespace query {
namespace {

using namespace std::chrono_literals;
namespace http = weft::http;

double inMilliseconds(std::chrono::nanoseconds time) {
  return static_cast<double>(time / 1us) / 1000;
}

http::Response answerWith(const Outcome& outcome) {
  nlohmann::ordered_json facts{{"partial", outcome.rows.end != Rows::End::complete}};
  if (outcome.rows.end == Rows::End::tooLarge) facts["reason"] = "resultSize";
  if (outcome.rows.end == Rows::End::interrupted) facts["reason"] = outcome.interruptedBy;
  facts["queuedMs"] = inMilliseconds(outcome.times.queued);
  facts["runningMs"] = inMilliseconds(outcome.times.running);
  facts["cpuMs"] = inMilliseconds(outcome.times.cpu);
  return http::json("{\"columns\":" + outcome.rows.columns + ",\"rows\":" + outcome.rows.rows +
                    ',' + facts.dump().substr(1) + '\n');
}

http::Response runQuery(const Runner& run, const Catalogue::value_type& tenant,
                        const std::string& sql) try {
  return answerWith(run(tenant, sql));
} catch (const BadQuery& error) {
  return http::failure(http::Status::badRequest, error.what());
} catch (const Busy& error) {
  return http::unavailable(error.what(), 1s);
} catch (const weft::Rejected& rejected) {
  return http::unavailable("too many queries are waiting", rejected.retryAfter());
}

http::Response listOf(const Catalogue& catalogue) {
  nlohmann::json names;
  for (const auto& [name, file] : catalogue) names.push_back(name);
  return http::json(nlohmann::json{{"databases", names}}.dump() + '\n');
}

}  // namespace

http::Router routesFor(const Catalogue& catalogue, Runner run) {
  http::Router routes;
  routes.addProbes();
  routes.get("/databases", [&catalogue](http::Request&) { return listOf(catalogue); });
  routes.post("/databases/{name}", [&catalogue, run = std::move(run)](http::Request& request) {
    const auto tenant = catalogue.find(request.param("name"));
    if (tenant == catalogue.end()) {
      return http::failure(http::Status::notFound, "there is no such database");
    }
    return runQuery(run, *tenant, request.body());
  });
  return routes;
}

}  // namespace query
