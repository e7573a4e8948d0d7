#pragma once

#include <initializer_list>
#include <system_error>
#include <weft/deadline.hpp>

namespace weft {

namespace detail {
struct SignalSlot;
}

/// Catches signals for as long as it lives, and keeps each until a thread waits for it. A signal
/// goes to every set that has it. When the last of those is gone, it has its earlier action again.
class WEFT_API SignalSet {
 public:
  /// Throws `std::invalid_argument` for a signal that cannot be caught or that means a fault, and
  /// `std::system_error`.
  SignalSet(std::initializer_list<int> signals);
  ~SignalSet();
  SignalSet(const SignalSet&) = delete;
  SignalSet& operator=(const SignalSet&) = delete;

  /// Parks until one has come, and returns its number. One that came several times since it was
  /// last returned counts once. Errors and deadlines are as for sockets, and give 0.
  int wait(Deadline deadline = {});
  int wait(Deadline deadline, std::error_code& error);
  int wait(std::error_code& error) { return wait({}, error); }

 private:
  detail::SignalSlot* slot_;
};

}  // namespace weft
