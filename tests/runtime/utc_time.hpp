#pragma once

#include <array>
#include <chrono>
#include <ctime>
#include <stdexcept>
#include <string>

namespace weft::test {

inline constexpr const char* utcFormat = "%Y-%m-%d %H:%M";

inline std::chrono::system_clock::time_point utcTime(const std::string& text) {
  std::tm fields{};
  if (!strptime(text.c_str(), utcFormat, &fields)) throw std::invalid_argument(text);
  return std::chrono::system_clock::from_time_t(timegm(&fields));
}

inline std::string utcText(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm fields{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), utcFormat, gmtime_r(&seconds, &fields));
  return text.data();
}

}  // namespace weft::test
