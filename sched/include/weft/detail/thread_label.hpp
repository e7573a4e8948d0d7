#pragma once

#include <string_view>
#include <weft/detail/export.hpp>

namespace weft::detail {

/// A name that any number of virtual threads can take and drop, without allocating.
struct ThreadLabel;

/// Returns the one label with this text. A dump may read a thread's name at any moment, so a label
/// is never freed, and its text must not come from the program's input.
WEFT_API const ThreadLabel& internThreadLabel(std::string_view text);

/// Makes the label the calling thread's name. Null brings back the name that it started with. It
/// does nothing on an ordinary thread, or on one that `pthread_setname_np` has named.
WEFT_API void labelThisThread(const ThreadLabel* label) noexcept;

}  // namespace weft::detail
