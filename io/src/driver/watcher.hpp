#pragma once

#include <memory>
#include <span>

#include "ring_request.hpp"

namespace weft::detail {

class FileQueue;
class Ring;

/// Where the unblocker sleeps: its io_uring, or an epoll set where that is refused.
class Watcher {
 public:
  struct Watch final : RingRequest {
    explicit Watch(int watched) noexcept : descriptor(watched) {}

    void complete(int /*result*/) noexcept override { armed = false; }

    int descriptor;
    bool armed = false;
  };

  /// This one also carries the file calls.
  static std::unique_ptr<Watcher> onRing(std::unique_ptr<Ring> ring, std::size_t watches,
                                         FileQueue& files);
  static std::unique_ptr<Watcher> onEpoll(std::span<Watch> watches);

  virtual ~Watcher() = default;

  /// Asks to be told once that the descriptor is readable, which it may be already.
  virtual void arm(Watch& watch) noexcept = 0;

  /// Sleeps until some watches have fired, and clears their `armed`. May return early.
  virtual void wait() noexcept = 0;
};

}  // namespace weft::detail
