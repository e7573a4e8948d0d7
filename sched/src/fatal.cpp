#include "fatal.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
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

void fatal(std::string_view message) noexcept {
  writeDiagnostic({message});
  std::abort();
}

}  // namespace weft::detail
