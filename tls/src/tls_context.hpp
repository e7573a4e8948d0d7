#pragma once

#include <openssl/ssl.h>

#include <weft/tls.hpp>

namespace weft {

struct TlsContext::State {
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{nullptr, SSL_CTX_free};
  std::vector<unsigned char> protocols;  // Each after a byte with its length.
};

}  // namespace weft
