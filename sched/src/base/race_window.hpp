#pragma once

/// The stress program's. Other programs leave it null.
extern "C" [[gnu::weak, gnu::visibility("default")]] void weftAtRaceWindow() noexcept;

namespace weft::detail {

/// Marks a place between two steps of a protocol, where a build for stress may be held up.
inline void raceWindow() noexcept {
#if defined(WEFT_RACE_WINDOWS)
  if (weftAtRaceWindow) weftAtRaceWindow();
#endif
}

}  // namespace weft::detail
