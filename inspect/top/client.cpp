#include "client.hpp"

#include <weft/inspect.hpp>
#include <weft/weft.hpp>

namespace top {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 90s;

weft::UnixStream connectTo(const std::string& target) {
  const bool isProcess = !target.empty() && target.size() < 10 &&
                         target.find_first_not_of("0123456789") == std::string::npos;
  const std::string path = isProcess ? weft::Inspector::pathFor(std::stoi(target)) : target;
  std::error_code error;
  weft::UnixStream stream = weft::UnixStream::connect(path, patience, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::connection_refused) {
    throw std::runtime_error("nothing listens at " + path +
                             "; is the process running, and has it made a weft::Inspector?");
  }
  if (error) throw std::system_error(error, path);
  if (isProcess && stream.peerCredentials().process != std::stoi(target)) {
    throw std::runtime_error(path + " belongs to another process");
  }
  return stream;
}

}  // namespace

std::string ask(const std::string& target, const std::string& request,
                std::chrono::duration<double> hold) {
  weft::UnixStream stream = connectTo(target);
  stream.writeAll(request + '\n', patience);
  weft::this_thread::sleepFor(hold);
  stream.shutdownWrite();

  std::string answer;
  std::array<char, 65536> part{};
  while (const std::size_t size = stream.read(part, patience)) answer.append(part.data(), size);
  const std::string status = answer.substr(0, answer.find('\n'));
  if (status != "ok")
    throw std::runtime_error(status.empty() ? "the process gave no answer" : status);
  return answer.erase(0, status.size() + 1);
}

}  // namespace top
