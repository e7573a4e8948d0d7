#include <array>
#include <new>
#include <weft/io_error.hpp>

namespace weft {
namespace {

class IoCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "weft.io"; }

  [[nodiscard]] std::string message(int value) const override {
    switch (static_cast<IoError>(value)) {
      case IoError::unexpectedEnd:
        return "the stream ended too soon";
      case IoError::lineTooLong:
        return "the line is too long";
      case IoError::notARegularFile:
        return "not a regular file";
    }
    return "no error";
  }
};

}  // namespace

std::error_code make_error_code(IoError error) noexcept {
  // Never destroyed, so that static destructors can use it.
  alignas(IoCategory) static std::array<std::byte, sizeof(IoCategory)> storage;
  static const auto* const category = ::new (storage.data()) IoCategory;
  return {static_cast<int>(error), *category};
}

}  // namespace weft
