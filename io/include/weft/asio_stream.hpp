#pragma once

// Lets Boost.Asio's and Boost.Beast's synchronous algorithms run on a Weft stream. It needs Boost's
// headers, and so is not part of <weft/weft.hpp>.

// clang-format off
#include <utility>  // First: Boost 1.74 uses std::exchange without it.
// clang-format on

#include <array>
#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/role.hpp>
#include <boost/system/system_error.hpp>
#include <weft/stream.hpp>

namespace weft {

/// A SyncReadStream and SyncWriteStream, and a next layer for `beast::websocket::stream`. The
/// stream must outlive it. Its calls park, and throw `Cancelled`.
class AsioStream {
 public:
  using ErrorCode = boost::system::error_code;
  using executor_type = boost::asio::io_context::executor_type;

  explicit AsioStream(Stream& stream) noexcept : stream_(&stream) {}

  /// For all calls from now on, so that it bounds a whole message.
  void setDeadline(Deadline deadline) noexcept { deadline_ = deadline; }

  [[nodiscard]] Stream& stream() const noexcept { return *stream_; }

  /// Boost cannot carry all of Weft's errors, and gets `protocol_error` for a TLS failure. This is
  /// the last as Weft gave it.
  [[nodiscard]] std::error_code lastError() const noexcept { return lastError_; }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, ErrorCode& error) {
    error = {};
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto next = boost::asio::buffer_sequence_begin(buffers); next != end; ++next) {
      const boost::asio::mutable_buffer buffer = *next;
      if (buffer.size() == 0) continue;
      std::error_code failure;
      const std::size_t count =
          stream_->read({static_cast<char*>(buffer.data()), buffer.size()}, deadline_, failure);
      if (count == 0) error = failure ? convert(failure) : boost::asio::error::eof;
      return count;
    }
    return 0;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, ErrorCode& error) {
    std::array<std::string_view, 16> parts;
    std::size_t count = 0;
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto next = boost::asio::buffer_sequence_begin(buffers);
         next != end && count < parts.size(); ++next) {
      const boost::asio::const_buffer buffer = *next;
      if (buffer.size() != 0)
        parts[count++] = {static_cast<const char*>(buffer.data()), buffer.size()};
    }
    std::error_code failure;
    const std::size_t sent = stream_->writeParts({parts.data(), count}, deadline_, failure);
    error = failure ? convert(failure) : ErrorCode();
    return sent;
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers) {
    ErrorCode error;
    const std::size_t count = read_some(buffers, error);
    if (error) throw boost::system::system_error(error, "read from " + stream_->describe());
    return count;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers) {
    ErrorCode error;
    const std::size_t count = write_some(buffers, error);
    if (error) throw boost::system::system_error(error, "write to " + stream_->describe());
    return count;
  }

  /// A WebSocket wants one for timers that only its asynchronous calls use. Nothing runs it.
  static executor_type get_executor() {
    static auto* const context = new boost::asio::io_context;
    return context->get_executor();
  }

  /// How Beast ends a WebSocket's connection. The server ends its side first.
  friend void teardown(boost::beast::role_type role, AsioStream& self, ErrorCode& error) {
    std::error_code peerIsGone;
    if (role == boost::beast::role_type::server)
      self.stream_->shutdownWrite(self.deadline_, peerIsGone);
    std::array<char, 256> unwanted{};
    while (self.stream_->read(unwanted, self.deadline_, peerIsGone) != 0 &&
           !self.deadline_.passed()) {
    }
    error = peerIsGone == std::errc::timed_out ? self.convert(peerIsGone) : ErrorCode();
    self.stream_->close();
  }

  friend void beast_close_socket(AsioStream& self) noexcept { self.stream_->close(); }

 private:
  ErrorCode convert(std::error_code error) noexcept {
    lastError_ = error;
    return {error.category() == std::generic_category() ? error.value() : EPROTO,
            boost::system::system_category()};
  }

  Stream* stream_;
  Deadline deadline_;
  std::error_code lastError_;
};

}  // namespace weft
