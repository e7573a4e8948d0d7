#pragma once

#include <memory>
#include <span>

namespace weft::detail {

class Ring;

/// Where the unblocker sleeps: its io_uring, or an epoll set where that is refused.
class Watcher {
 public:
  struct Watch {
    int descriptor;
    bool armed = false;
  };

  static std::unique_ptr<Watcher> onRing(std::unique_ptr<Ring> ring);
  static std::unique_ptr<Watcher> onEpoll(std::span<Watch> watches);

  virtual ~Watcher() = default;

  /// Asks to be told once that the descriptor is readable, which it may be already.
  virtual void arm(Watch& watch) noexcept = 0;

  /// Sleeps until some watches have fired, and clears their `armed`. May return early.
  virtual void wait() noexcept = 0;
};

}  // namespace weft::detail
