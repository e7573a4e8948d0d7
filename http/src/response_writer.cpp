#include "response_writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <ctime>
#include <stdexcept>

#include "request_reader.hpp"
#include "syntax.hpp"

namespace weft::detail {
namespace {

// Up to this size, copying a body behind its header costs less than a gathering write.
constexpr std::size_t maxCopiedBody = 768;
constexpr std::size_t usualHeaderSize = 256;

void appendNumber(std::string& text, std::uint64_t number, int base = 10) {
  std::array<char, 20> digits{};
  text.append(digits.data(),
              std::to_chars(digits.data(), digits.data() + digits.size(), number, base).ptr);
}

// As in `Sun, 06 Nov 1994 08:49:37 GMT`. strftime would follow the locale, and take a lock.
void appendDate(std::string& text) {
  using namespace std::chrono;
  constexpr std::string_view weekdays = "SunMonTueWedThuFriSat";
  constexpr std::string_view months = "JanFebMarAprMayJunJulAugSepOctNovDec";
  const sys_seconds now(seconds(std::time(nullptr)));
  const sys_days today = floor<days>(now);
  const year_month_day date(today);
  const hh_mm_ss time(now - today);
  auto appendTwoDigits = [&text](long number, char next) {
    text += {static_cast<char>('0' + number / 10), static_cast<char>('0' + number % 10), next};
  };
  text.append(weekdays.substr(3 * weekday(today).c_encoding(), 3)).append(", ");
  appendTwoDigits(static_cast<unsigned>(date.day()), ' ');
  text.append(months.substr(3 * (static_cast<unsigned>(date.month()) - 1), 3)).append(" ");
  appendNumber(text, static_cast<int>(date.year()));
  text += ' ';
  appendTwoDigits(time.hours().count(), ':');
  appendTwoDigits(time.minutes().count(), ':');
  appendTwoDigits(time.seconds().count(), ' ');
  text += "GMT";
}

bool isFramingField(std::string_view name) noexcept {
  return equalInAnyCase(name, "Content-Length") || equalInAnyCase(name, "Transfer-Encoding") ||
         equalInAnyCase(name, "Connection");
}

}  // namespace

bool ResponseWriter::send(const http::Response& response, ResponseForm form) try {
  chooseFraming(response, form);
  const bool hasBody = framing_ != Framing::noBody && !form.headerOnly;
  if (response.headers.lists("Connection", "close") ||
      (hasBody && framing_ == Framing::untilClose)) {
    form.keepAlive = false;
  }
  std::string header = headerOf(response, form);
  if (!hasBody) {
    transmit(header);
  } else if (response.stream) {
    transmit(header);
    streamBody(response);
  } else if (response.body.size() <= maxCopiedBody) {
    transmit(header.append(response.body));
  } else {
    transmit(std::array<std::string_view, 2>{header, response.body});
  }
  return form.keepAlive;
} catch (const std::exception&) {
  stream_.abort();
  if (!failure_) throw;
  return false;
} catch (...) {
  stream_.abort();
  throw;
}

void ResponseWriter::chooseFraming(const http::Response& response, ResponseForm form) noexcept {
  if (response.status == http::Status::noContent || response.status == http::Status::notModified) {
    framing_ = Framing::noBody;
  } else if (!response.stream || response.streamLength) {
    framing_ = Framing::length;
    unsent_ = response.stream ? *response.streamLength : response.body.size();
  } else {
    framing_ = form.isHttp10 ? Framing::untilClose : Framing::chunks;
  }
}

std::string ResponseWriter::headerOf(const http::Response& response, ResponseForm form) const {
  std::string header;
  header.reserve(usualHeaderSize + std::min(response.body.size(), maxCopiedBody));
  header += form.isHttp10 ? "HTTP/1.0 " : "HTTP/1.1 ";
  appendNumber(header, static_cast<unsigned>(response.status));
  header.append(" ").append(reasonPhrase(response.status));
  for (const auto& [name, value] : response.headers) {
    if (!isFramingField(name)) header.append("\r\n").append(name).append(": ").append(value);
  }
  if (!response.headers.find("Date")) appendDate(header.append("\r\nDate: "));
  if (framing_ == Framing::length) appendNumber(header.append("\r\nContent-Length: "), unsent_);
  if (framing_ == Framing::chunks) header += "\r\nTransfer-Encoding: chunked";
  if (!form.keepAlive) header += "\r\nConnection: close";
  if (form.keepAlive && form.isHttp10) header += "\r\nConnection: keep-alive";
  header += "\r\n\r\n";
  return header;
}

void ResponseWriter::streamBody(const http::Response& response) {
  response.stream(*this);
  if (failure_) throw std::system_error(failure_);
  if (framing_ == Framing::chunks) transmit("0\r\n\r\n");
  if (framing_ == Framing::length && unsent_ != 0) {
    throw std::logic_error("weft: a streamed response ended " + std::to_string(unsent_) +
                           " bytes short of its streamLength");
  }
}

void ResponseWriter::write(std::string_view bytes) {
  if (bytes.empty()) return;  // An empty chunk would end the body.
  if (framing_ == Framing::chunks) {
    std::string size;
    appendNumber(size, bytes.size(), 16);
    return transmit(std::array<std::string_view, 4>{size, "\r\n", bytes, "\r\n"});
  }
  if (framing_ == Framing::length) {
    if (bytes.size() > unsent_) {
      throw std::logic_error("weft: a streamed response is longer than its streamLength");
    }
    unsent_ -= bytes.size();
  }
  transmit(bytes);
}

// After a write that is unfinished for any reason, the client would misread whatever followed.
void ResponseWriter::transmit(std::span<const std::string_view> parts) {
  try {
    if (!failure_) stream_.writeParts(parts, timeout_, failure_);
  } catch (const Cancelled&) {
    failure_ = std::make_error_code(std::errc::operation_canceled);
    throw;
  }
  if (failure_) throw std::system_error(failure_, "weft: send a response to " + stream_.describe());
}

}  // namespace weft::detail
