#pragma once

#include <openssl/bio.h>

#include <string>
#include <string_view>

namespace weft::detail {

/// What OpenSSL takes for the connection. Its own buffers in memory would cost a copy each way, and
/// keep their greatest size for good.
struct TlsWire {
  /// Returns a BIO that reads and writes this, or null if there is no memory.
  BIO* newBio() noexcept;

  std::string_view unread;  ///< What has come from the peer.
  std::string written;      ///< What is to go to it.
};

}  // namespace weft::detail
