// The tests are compiled for weft-core. This is what weft's flags add to a program.

#include <weft/detail/hook_linkage.hpp>
