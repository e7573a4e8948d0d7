#include "routes.hpp"

#include <charconv>
#include <nlohmann/json.hpp>
#include <weft/load.hpp>

namespace query {
namespace {

using namespace std::chrono_literals;
using web::http::status;
using web::http::verb;

double inMilliseconds(std::chrono::nanoseconds time) {
  return static_cast<double>(time / 1us) / 1000;
}

web::Response answerWith(const Outcome& outcome) {
  nlohmann::ordered_json facts{{"partial", outcome.rows.end != Rows::End::complete}};
  if (outcome.rows.end == Rows::End::tooLarge) facts["reason"] = "resultSize";
  if (outcome.rows.end == Rows::End::interrupted) facts["reason"] = outcome.interruptedBy;
  facts["queuedMs"] = inMilliseconds(outcome.times.queued);
  facts["runningMs"] = inMilliseconds(outcome.times.running);
  facts["cpuMs"] = inMilliseconds(outcome.times.cpu);
  return web::answer(status::ok, "{\"columns\":" + outcome.rows.columns + ",\"rows\":" +
                                     outcome.rows.rows + ',' + facts.dump().substr(1) + '\n');
}

web::Response runQuery(const Runner& run, const Catalogue::value_type& tenant,
                       const std::string& sql) try {
  return answerWith(run(tenant, sql));
} catch (const BadQuery& error) {
  return web::failure(status::bad_request, error.what());
} catch (const Busy& error) {
  return web::unavailable(error.what(), 1s);
} catch (const weft::Rejected& rejected) {
  return web::unavailable("too many queries are waiting", rejected.retryAfter());
}

// Undoes percent-encoding. Throws `web::Refusal`.
std::string decoded(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    auto byte = static_cast<unsigned char>(text[0]);
    const std::size_t length = byte == '%' ? 3 : 1;
    if (byte == '%' &&
        (text.size() < length ||
         std::from_chars(&text[1], text.data() + length, byte, 16).ptr != text.data() + length)) {
      throw web::Refusal{status::bad_request,
                         "a % in a path needs two hex digits; write %25 for the sign itself"};
    }
    plain += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  return plain;
}

web::Response readiness() {
  return weft::loadSnapshot().overloaded ? web::unavailable("overloaded", 1s)
                                         : web::answer(status::ok, "ready\n", "text/plain");
}

web::Response listOf(const Catalogue& catalogue) {
  nlohmann::json names;
  for (const auto& [name, file] : catalogue) names.push_back(name);
  return web::answer(status::ok, nlohmann::json{{"databases", names}}.dump() + '\n');
}

}  // namespace

web::Response handle(const Catalogue& catalogue, const Runner& run, const web::Request& request) {
  const std::string_view target(request.target().data(), request.target().size());
  const std::string_view path = target.substr(0, target.find('?'));
  if (constexpr std::string_view prefix = "/databases/"; path.starts_with(prefix)) {
    const auto tenant = catalogue.find(decoded(path.substr(prefix.size())));
    if (tenant == catalogue.end())
      return web::failure(status::not_found, "there is no such database");
    return request.method() == verb::post ? runQuery(run, *tenant, request.body())
                                          : web::notAllowed("POST");
  }
  if (path != "/databases" && path != "/readyz" && path != "/metrics") {
    return web::failure(status::not_found,
                        "the paths are /databases, /databases/NAME, /readyz and /metrics");
  }
  if (request.method() != verb::get && request.method() != verb::head)
    return web::notAllowed("GET, HEAD");
  if (path == "/metrics")
    return web::answer(status::ok, weft::metricsText(), "text/plain; version=0.0.4");
  return path == "/readyz" ? readiness() : listOf(catalogue);
}

}  // namespace query
