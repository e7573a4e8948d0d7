#pragma once

#include <system_error>

namespace weft::detail {

/// Empties OpenSSL's error queue, and returns the first error, which is the cause of the others.
std::error_code takeOpenSslError() noexcept;

/// For a result of `SSL_get_verify_result`.
std::error_code certificateError(long result) noexcept;

}  // namespace weft::detail
