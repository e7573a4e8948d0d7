#include "tls_wire.hpp"

#include <new>

namespace weft::detail {
namespace {

TlsWire& wireOf(BIO* bio) noexcept { return *static_cast<TlsWire*>(BIO_get_data(bio)); }

int readWire(BIO* bio, char* buffer, std::size_t size, std::size_t* count) noexcept {
  std::string_view& unread = wireOf(bio).unread;
  BIO_clear_retry_flags(bio);
  if (unread.empty()) BIO_set_retry_read(bio);
  *count = unread.copy(buffer, size);
  unread.remove_prefix(*count);
  return *count != 0;
}

int writeWire(BIO* bio, const char* data, std::size_t size, std::size_t* count) noexcept try {
  BIO_clear_retry_flags(bio);
  wireOf(bio).written.append(data, size);
  *count = size;
  return 1;
} catch (const std::bad_alloc&) {
  return 0;
}

long controlWire(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) noexcept {
  return command == BIO_CTRL_FLUSH;
}

// Never freed: a connection may be in use while the process exits.
const BIO_METHOD* newWireMethod() {
  BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "weft");
  if (!method) throw std::bad_alloc();
  BIO_meth_set_read_ex(method, readWire);
  BIO_meth_set_write_ex(method, writeWire);
  BIO_meth_set_ctrl(method, controlWire);
  return method;
}

}  // namespace

BIO* TlsWire::newBio() noexcept try {
  static const BIO_METHOD* const method = newWireMethod();
  BIO* bio = BIO_new(method);
  if (!bio) return nullptr;
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace weft::detail
