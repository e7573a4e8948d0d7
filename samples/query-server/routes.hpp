#pragma once

#include <weft/http/router.hpp>
#include <weft/task_options.hpp>

#include "catalogue.hpp"
#include "read_only_database.hpp"

namespace query {

struct Outcome {
  Rows rows;
  const char* interruptedBy = nullptr;
  weft::TaskTimes times{};
};

/// Runs a query for a tenant of the catalogue. Throws as `ReadOnlyDatabase::run`, and
/// `weft::Rejected`.
using Runner = std::function<Outcome(const Catalogue::value_type& tenant, const std::string& sql)>;

/// The whole API. The catalogue must outlive it.
weft::http::Router routesFor(const Catalogue& catalogue, Runner run);

}  // namespace query
