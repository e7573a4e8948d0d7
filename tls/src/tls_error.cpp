#include "tls_error.hpp"

#include <openssl/err.h>
#include <openssl/x509.h>

#include <array>
#include <new>

namespace weft::detail {
namespace {

class OpenSslCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "weft.tls"; }
  [[nodiscard]] std::string message(int value) const override {
    const char* reason = ERR_reason_error_string(static_cast<unsigned long>(value));
    return reason ? reason : "OpenSSL's error " + std::to_string(value);
  }
};

class CertificateCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "weft.certificate"; }
  [[nodiscard]] std::string message(int value) const override {
    return std::string("the certificate is refused: ") + X509_verify_cert_error_string(value);
  }
};

// Never destroyed, so that static destructors can use it.
template <class Category>
const std::error_category& category() noexcept {
  alignas(Category) static std::array<std::byte, sizeof(Category)> storage;
  static const auto* const instance = ::new (storage.data()) Category;
  return *instance;
}

}  // namespace

std::error_code takeOpenSslError() noexcept {
  const unsigned long first = ERR_get_error();
  ERR_clear_error();
  if (first == 0) return std::make_error_code(std::errc::protocol_error);
  if (ERR_SYSTEM_ERROR(first)) return {ERR_GET_REASON(first), std::generic_category()};
  return {static_cast<int>(first), category<OpenSslCategory>()};
}

std::error_code certificateError(long result) noexcept {
  return {static_cast<int>(result), category<CertificateCategory>()};
}

}  // namespace weft::detail
