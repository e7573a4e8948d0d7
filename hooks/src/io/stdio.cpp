// A stream's lock belongs to the OS thread, and stdio takes it without passing a hook. So nothing
// parks while it is held: by flockfile, or by stdio while it calls a cookie's functions.

#include <memory>

#include "hooks/src/base/hook.hpp"

namespace weft::hooks {
namespace {

struct Cookie {
  void* inner;
  cookie_io_functions_t functions;
};

template <auto function, class... Arguments>
auto callInner(void* cookie, Arguments... arguments) {
  const auto& own = *static_cast<Cookie*>(cookie);
  const NoParking streamIsLocked;
  return (own.functions.*function)(own.inner, arguments...);
}

int closeCookie(void* cookie) {
  const std::unique_ptr<Cookie> own(static_cast<Cookie*>(cookie));
  return own->functions.close ? callInner<&cookie_io_functions_t::close>(cookie) : 0;
}

}  // namespace

WEFT_HOOK FILE* fopencookie(void* inner, const char* mode,
                            cookie_io_functions_t functions) noexcept {
  std::unique_ptr<Cookie> cookie(new (std::nothrow) Cookie{inner, functions});
  if (!cookie) return nullptr;
  if (functions.read) functions.read = callInner<&cookie_io_functions_t::read>;
  if (functions.write) functions.write = callInner<&cookie_io_functions_t::write>;
  if (functions.seek) functions.seek = callInner<&cookie_io_functions_t::seek>;
  functions.close = closeCookie;
  FILE* stream = libc().fopencookie(cookie.get(), mode, functions);
  if (stream) static_cast<void>(cookie.release());
  return stream;
}

WEFT_HOOK void flockfile(FILE* stream) noexcept {
  libc().flockfile(stream);
  if (Parker* fiber = callingFiber()) fiber->flags().banParking();
}

WEFT_HOOK int ftrylockfile(FILE* stream) noexcept {
  const int result = libc().ftrylockfile(stream);
  if (Parker* fiber = callingFiber(); fiber && result == 0) fiber->flags().banParking();
  return result;
}

WEFT_HOOK void funlockfile(FILE* stream) noexcept {
  if (Parker* fiber = callingFiber()) fiber->flags().liftParkingBan();
  libc().funlockfile(stream);
}

}  // namespace weft::hooks
