#include "fatal.hpp"

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "kernel.hpp"

namespace weft::detail {

void writeDiagnostic(std::initializer_list<std::string_view> parts) noexcept {
  std::array<iovec, 12> pieces{};
  std::size_t count = 0;
  auto add = [&](std::string_view text) {
    if (count < pieces.size()) pieces[count++] = {const_cast<char*>(text.data()), text.size()};
  };
  add("weft: ");
  for (const std::string_view part : parts) add(part);
  add("\n");
  systemCall(SYS_writev, STDERR_FILENO, pieces.data(), count);
}

void writeToStderr(std::string_view text) noexcept {
  for (pollfd room{STDERR_FILENO, POLLOUT, 0}; !text.empty();) {
    const long written = systemCall(SYS_write, STDERR_FILENO, text.data(), text.size());
    if (written == -EAGAIN) systemCall(SYS_ppoll, &room, 1, nullptr, nullptr, 0);
    if (written < 0 && written != -EAGAIN && written != -EINTR) return;
    text.remove_prefix(static_cast<std::size_t>(std::max(written, 0L)));
  }
}

void fatal(std::string_view message) noexcept {
  writeDiagnostic({message});
  std::abort();
}

}  // namespace weft::detail
