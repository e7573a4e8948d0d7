#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace query {

/// Each tenant's file, by its name. A request only ever picks among these.
using Catalogue = std::map<std::string, std::filesystem::path, std::less<>>;

/// The databases in `folder`, such as NAME.db or NAME.sqlite. It skips a file that it cannot serve,
/// and says why on stderr. If there is no such folder, makes it with that many demo databases.
/// Throws `std::runtime_error` if that leaves none.
Catalogue readCatalogue(const std::filesystem::path& folder, int demos);

}  // namespace query
