// Linked into the suites that hold carriers on purpose and then look at what the others do.

#include <weft/weft.hpp>

namespace weft::test {
namespace {

[[gnu::constructor]] void forbidSpareCarriers() { configure({.maxSpareCarriers = 0}); }

}  // namespace
}  // namespace weft::test
