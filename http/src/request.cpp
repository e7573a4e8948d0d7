#include <algorithm>
#include <stdexcept>
#include <weft/http/request.hpp>

#include "percent_encoding.hpp"
#include "request_reader.hpp"
#include "syntax.hpp"

namespace weft::http {

Request::Request(std::string method, std::string target, Headers headers, std::string body)
    : method_(std::move(method)),
      target_(std::move(target)),
      headers_(std::move(headers)),
      body_(std::move(body)) {}

std::string_view Request::path() const noexcept {
  std::string_view rest = target_;
  return detail::takeUntil('?', rest);
}

std::string_view Request::queryString() const noexcept {
  std::string_view rest = target_;
  detail::takeUntil('?', rest);
  return rest;
}

const std::string& Request::param(std::string_view name) const {
  for (const auto& [known, value] : params_) {
    if (known == name) return value;
  }
  throw std::invalid_argument("weft: the route's pattern has no {" + std::string(name) + '}');
}

std::optional<std::string> Request::query(std::string_view name) const {
  using detail::UrlPart;
  for (std::string_view rest = queryString(); !rest.empty();) {
    std::string_view value = detail::takeUntil('&', rest);
    if (percentDecoded(detail::takeUntil('=', value), UrlPart::query) == name) {
      return percentDecoded(value, UrlPart::query);
    }
  }
  return std::nullopt;
}

const std::string& Request::body() {
  while (reader_) {
    const std::string_view piece = reader_->readBody(SIZE_MAX);
    body_ += piece;
    if (piece.empty()) reader_ = nullptr;
  }
  return body_;
}

std::size_t Request::read(ReadBuffer buffer) {
  if (buffer.empty()) return 0;
  if (reader_ && bodyRead_ == body_.size()) {
    return reader_->readBody(buffer.size()).copy(buffer.data(), buffer.size());
  }
  const std::size_t count = body_.copy(buffer.data(), buffer.size(), bodyRead_);
  bodyRead_ += count;
  return count;
}

}  // namespace weft::http
